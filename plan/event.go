package plan

import (
	"time"

	"dunnage.dev/dunnage/bundle"
)

// EventType says what happened.
type EventType string

// The types of an event. Later versions may add more.
const (
	// EventWalking says that the steps of a plan are about to run, and carries that Plan. A run that fails and is rolled
	// back has a second one, for the plan of the rollback.
	EventWalking   EventType = "walking"
	EventGoingBack EventType = "going-back" // An automatic rollback starts. Message is the failure that caused it.
	EventStarted   EventType = "started"
	EventWaiting   EventType = "waiting"  // Message is a clause that says why. Step is empty while waiting for a lock.
	EventFinished  EventType = "finished" // Message, if set, says what was done in place of the action: "kept".
	EventFailed    EventType = "failed"   // Message is the cause.
	EventNoted     EventType = "noted"    // Carries a Finding that came up while the steps ran.
)

// Event reports the progress of a run. Steps with the action None or Gate have no events.
type Event struct {
	Time    time.Time  `json:"time"`
	Type    EventType  `json:"type"`
	Step    string     `json:"step,omitempty"`
	Action  Action     `json:"action,omitempty"`
	Ref     bundle.Ref `json:"object,omitzero"`
	Title   string     `json:"title,omitempty"`
	Message string     `json:"message,omitempty"`
	Finding *Finding   `json:"finding,omitempty"`
	Plan    *Plan      `json:"-"`
}
