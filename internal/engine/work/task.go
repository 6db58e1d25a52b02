package work

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// Task is a step of the plan, and the job that carries it out. A step with no work has no job.
type Task struct {
	*plan.Step
	Job Job
}

// HeldCRDs returns the CRDs that the tasks take through more than one write, in the order of their names.
func HeldCRDs(tasks []Task) (names []string) {
	for _, task := range tasks {
		switch task.Job.(type) {
		case Reshape, Detach:
			names = append(names, task.Ref.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Job is one of the types below.
type Job interface{ job() }

type (
	// Apply creates, updates, adopts or recreates an object. For a CRD it also claims it.
	Apply struct{ Item *Item }
	// Claim claims a CRD and leaves it as it is.
	Claim struct{ Item *Item }
	// Reshape takes a CRD through one stage of its route.
	Reshape struct {
		Item  *Item
		Stage Stage
	}
	// Repoint moves the owner references that name these kinds to a version that stays served.
	Repoint struct{ Kinds []*Unserving }
	// RunHook creates one form of a hook, and waits for it to finish.
	RunHook struct {
		Item *Item
		Want *Want
	}

	// AwaitReady waits for an object to be ready. With Condition, that takes a
	// Ready condition; for a kind registered at run time, only if its CRD turns out to report one.
	AwaitReady struct {
		Item      *Item
		Condition bool
	}
	// AwaitKind waits for a kind to be served, and tells its instances how to reach it.
	AwaitKind struct {
		Kind  schema.GroupVersionKind
		Items []*Item
		// Declared is set when something promises the kind, so that it gets the whole timeout.
		Declared bool
	}
	// AwaitWebhook waits until an admission webhook can be called.
	AwaitWebhook struct {
		Webhook *topology.Webhook
		// Item is the webhook's configuration, if it is the bundle's.
		Item *Item
	}
	// AwaitConverter waits until a CRD's conversion webhook can be called.
	AwaitConverter struct {
		CRD     string
		Service bundle.Ref
	}

	// Lull is a gate that stops waiting for its soft edges once the run has stalled.
	Lull struct{}

	// Backup saves what the run is going to destroy, before its first write.
	Backup struct{}
	// Delete deletes an object, and waits until it is gone.
	Delete struct{ Item *Item }
	// DeleteResidents does so for objects that are not items.
	DeleteResidents struct {
		Objects []Resident
		// Final is set when the run cannot go back once it has begun on them.
		Final bool
	}
	// Orphan deletes instances with no clean-up, and leaves their dependants.
	Orphan struct {
		Objects []Resident
		Items   []*Item
	}
	// Detach makes a CRD work without its conversion webhook.
	Detach struct{ Population *Population }
	// Unhook takes the Services that are leaving out of another's webhook configuration or APIService.
	Unhook struct{ Stray Resident }
	// Unclaim takes the release's claim off a CRD.
	Unclaim struct{ Item *Item }
	// Restore returns an adopted object to what it was.
	Restore struct{ Item *Item }
	// Forget leaves an object running, as no release's.
	Forget struct{ Item *Item }
	// DropRecord deletes the record and frees the lock.
	DropRecord struct{}
)

func (Apply) job()           {}
func (Claim) job()           {}
func (Reshape) job()         {}
func (Repoint) job()         {}
func (RunHook) job()         {}
func (AwaitReady) job()      {}
func (AwaitKind) job()       {}
func (AwaitWebhook) job()    {}
func (AwaitConverter) job()  {}
func (Lull) job()            {}
func (Backup) job()          {}
func (Delete) job()          {}
func (DeleteResidents) job() {}
func (Orphan) job()          {}
func (Detach) job()          {}
func (Unhook) job()          {}
func (Unclaim) job()         {}
func (Restore) job()         {}
func (DropRecord) job()      {}
func (Forget) job()          {}
