package plan

import (
	"time"

	"dunnage.dev/dunnage/bundle"
)

// Outcome is how a run ended.
type Outcome string

// The outcomes of a run.
const (
	Done      Outcome = "done"
	Unchanged Outcome = "unchanged" // There was nothing to do.
	Planned   Outcome = "planned"   // A dry run found changes to make, and no error.
	Refused   Outcome = "refused"   // Refused, declined or failed, with nothing changed.
	WentBack  Outcome = "went-back" // Failed, and was rolled back to what was there before.
	Stopped   Outcome = "stopped"   // Failed or interrupted part way; run it again.
)

// Result is what a run did.
type Result struct {
	Outcome Outcome `json:"outcome"`
	// Revision is the release's latest revision after the run, or zero if it has none.
	Revision int `json:"revision"`
	// Plan is nil if the run ended before it had one.
	Plan *Plan `json:"plan,omitempty"`
	// Findings are those that came up after planning, the cause of a failure among them.
	Findings Findings `json:"findings,omitempty"`
	// Backups says where each backup of the run went: "namespace/name" or a file.
	Backups []string `json:"backups,omitempty"`
}

// RevisionState is how far a revision got.
type RevisionState string

// The states of a revision. Later versions may add more.
const (
	Pending     RevisionState = "pending" // Its run is under way, or was killed.
	Succeeded   RevisionState = "succeeded"
	Failed      RevisionState = "failed"
	Interrupted RevisionState = "interrupted"
	// StateUnknown is the state of a revision that was lost with a damaged record.
	StateUnknown RevisionState = "unknown"
)

// Revision is one entry of a release's history.
type Revision struct {
	Number    int             `json:"number"`
	Operation Operation       `json:"operation"`
	State     RevisionState   `json:"state"`
	Time      time.Time       `json:"time"`
	Sources   []bundle.Source `json:"sources,omitempty"`
	Objects   int             `json:"objects"`
	// Charts are the Helm charts among the sources.
	Charts []bundle.Chart `json:"charts,omitempty"`
	// Message says why it failed, or which revision it rolled back to.
	Message string `json:"message,omitempty"`
	// Damage, if set, says why the revision's stored objects cannot be read. No rollback returns to it.
	Damage string `json:"damage,omitempty"`
}

// Summary is a release and its latest revision.
type Summary struct {
	Release  Release  `json:"release"`
	Revision Revision `json:"revision"`
	// Stack identifies the stack that last ran the release, if one has.
	Stack string `json:"stack,omitempty"`
	// Damage has a line for each part of the release's record that was found missing or unreadable. The next apply repairs it.
	Damage []string `json:"damage,omitempty"`
}

// Health is the state of an object, or the worst among a release's objects.
type Health string

// The values of Health, from best to worst.
const (
	Ready       Health = "ready"
	Unknown     Health = "unknown" // It could not be read, or its status does not say.
	Progressing Health = "progressing"
	Terminating Health = "terminating"
	Missing     Health = "missing"
	Failing     Health = "failing"
)

// Status is the live state of a release.
type Status struct {
	Summary
	Health  Health         `json:"health"`
	Objects []ObjectStatus `json:"objects"`
	// Run is set while a run has the release's lock, or has left its revision pending.
	Run *Run `json:"run,omitempty"`
}

// ObjectStatus is the live state of one object of a release.
type ObjectStatus struct {
	Ref     bundle.Ref `json:"object"`
	Health  Health     `json:"health"`
	Message string     `json:"message,omitempty"`
	// Edited is set when someone changed or removed a field that the release applied.
	Edited bool `json:"edited,omitempty"`
}
