package plan

import (
	"time"

	"dunnage.dev/dunnage/bundle"
)

// EventType says what happened.
type EventType string

// The types of an event. Later versions may add more.
const (
	// EventWalking opens a walk, and carries its Plan. A run that fails and goes
	// back has a second walk, which EventGoingBack announces.
	EventWalking   EventType = "walking"
	EventGoingBack EventType = "going-back" // Message is the failure that caused it.
	EventStarted   EventType = "started"
	EventWaiting   EventType = "waiting"  // Message says for what. Step is empty while waiting for a lock.
	EventFinished  EventType = "finished" // Message, if set, says what was done in place of the action: "kept".
	EventFailed    EventType = "failed"   // Message is the cause.
	EventNoted     EventType = "noted"    // Carries a Finding that came up during the walk.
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
