package plan

import (
	"time"

	"dunnage.dev/dunnage/bundle"
)

// EventType says what happened.
type EventType string

// The types of an event. Later versions may add more.
const (
	// Walking opens a walk, and carries its Plan. A run that fails and goes
	// back has a second walk, which GoingBack announces.
	Walking   EventType = "walking"
	GoingBack EventType = "going-back" // Message is the failure that caused it.
	Started   EventType = "started"
	Waiting   EventType = "waiting"  // Message says for what. Step is empty while waiting for a lock.
	Finished  EventType = "finished" // Message, if set, says what was done in place of the action: "kept".
	Failed    EventType = "failed"   // Message is the cause.
	Noted     EventType = "noted"    // Carries a Finding that came up during the walk.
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
