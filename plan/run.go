package plan

import (
	"time"

	"dunnage.dev/dunnage/bundle"
)

// Run is a run that has not ended, as another process sees it.
type Run struct {
	// Holder is the identity in the release's lock.
	Holder string `json:"holder,omitempty"`
	// Abandoned is set when nothing renews the lock.
	Abandoned bool `json:"abandoned,omitempty"`
	// Unreported, if set, says why it is not known what the run waits for.
	Unreported string `json:"unreported,omitempty"`
	RunProgress
}

// RunProgress is what a run says of itself whenever it renews its lock.
type RunProgress struct {
	// Done counts the steps that have finished, of Total. Total is zero before the first step.
	Done  int `json:"done,omitempty"`
	Total int `json:"total,omitempty"`
	// Waits are the first few steps that are waiting, or are slow. Omitted counts the rest.
	Waits   []StepWait `json:"waits"`
	Omitted int        `json:"omitted,omitempty"`
}

// StepWait is a step that has begun and not ended. It has the fields of the step's last Event.
type StepWait struct {
	Action Action     `json:"action"`
	Ref    bundle.Ref `json:"object,omitzero"`
	Title  string     `json:"title,omitempty"`
	// Message is a clause that says why the step is waiting, if it has said so.
	Message string    `json:"message,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	// Blocks are the first few of the objects that are written next, and Blocked counts them all.
	Blocks  []bundle.Ref `json:"blocks,omitempty"`
	Blocked int          `json:"blocked,omitempty"`
}

// Doing words an action that is under way, to be followed by its object: "waiting for", "creating".
func (a Action) Doing() string {
	switch a {
	case Create:
		return "creating"
	case Update:
		return "updating"
	case Adopt:
		return "adopting"
	case Recreate:
		return "recreating"
	case RunHook:
		return "running"
	case Delete:
		return "deleting"
	case Orphan:
		return "orphaning"
	case Restore:
		return "restoring"
	case Repair:
		return "repairing"
	case Forget:
		return "forgetting"
	case Backup:
		return "backing up"
	case Exempt:
		return "exempting"
	case Claim:
		return "claiming"
	case Unclaim:
		return "leaving"
	case Widen:
		return "widening"
	case MoveStorage:
		return "moving storage"
	case Repoint:
		return "repointing"
	case Migrate:
		return "migrating"
	case Narrow:
		return "narrowing"
	case Detach:
		return "detaching"
	case Wait:
		return "waiting for"
	default:
		return string(a)
	}
}

// HasEvents reports whether a step with this action reports its start and its end, and so counts in a run's progress.
func (a Action) HasEvents() bool { return a != None && a != Gate && a != Exempt }
