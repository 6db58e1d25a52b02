package model

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/fence"
	"dunnage.dev/dunnage/internal/crd/versions"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// Job is the work of one step. It is one of the types in this file, and has the inputs of that work.
type Job interface {
	// Permissions returns what RBAC must allow for the job's writes.
	Permissions() []Permission
}

// Exempt exempts the run's own record, lock and backups from those of the release's webhooks that turn out to be down,
// or to deny them: see Admitter. The engine does that whenever such a write fails, which may be before the walk begins.
type Exempt struct {
	noPermissions
	From []Admitter
}

// Apply creates, updates, adopts or recreates an object. For a CRD it also claims it.
type Apply struct {
	Item *Item
	// TakesValue is set if the object takes a unique value, such as a node port, that another has only just given up.
	TakesValue bool
}

// Permissions includes the delete that would roll a create back.
func (j Apply) Permissions() []Permission {
	switch {
	case j.Item.Action == plan.Create:
		return slices.Concat(toWrite(j.Item, "patch", "create"), only(ToRollBack, toWrite(j.Item, "delete")))
	case j.Item.Action == plan.Recreate:
		return toWrite(j.Item, "patch", "create", "delete")
	case len(j.Item.Unions) > 0:
		return toWrite(j.Item, "patch", "update")
	}
	return toWrite(j.Item, "patch")
}

// MoveNodePorts updates a Service with spare node ports, so that another Service can take those that it has.
type MoveNodePorts struct {
	Item *Item
	// Ports has the node port to avoid for each port that moves, by its place in the Service's list.
	Ports map[int]int32
	// Reserved has the ports that are not spare, since one of the release's Services has them or asks for them.
	Reserved sets.Set[topology.UniqueValue]
}

// Permissions implements Job.
func (j MoveNodePorts) Permissions() []Permission { return toWrite(j.Item, "patch") }

// Claim claims a CRD and leaves it as it is.
type Claim struct{ Item *Item }

// Permissions implements Job.
func (j Claim) Permissions() []Permission { return toWrite(j.Item, "patch") }

// UpgradeCRD takes a CRD through one stage of its upgrade.
type UpgradeCRD struct {
	Item  *Item
	Stage Stage
	// Fence refuses, from before the last scan, new writes of what this stage drops.
	Fence fence.Fence
}

// Permissions implements Job.
func (j UpgradeCRD) Permissions() []Permission {
	needed := toWrite(j.Item, "update", "patch")
	if j.Stage.Action == plan.Migrate {
		needed = append(needed, toMigrate(j.Stage.CRD)...)
	}
	return needed
}

// MoveOwnerReferences moves the owner references that name some versions to a version that stays served.
type MoveOwnerReferences struct {
	Move versions.Move
}

// Permissions covers the dependents that the plan has found, and cannot leave as they are.
func (j MoveOwnerReferences) Permissions() (needed []Permission) {
	for _, removal := range j.Move.Removals {
		needed = append(needed, toWriteUnmanaged(removal.Required, "get", "patch")...)
	}
	return only(UnlessMustFinish, needed)
}

// RunHook creates one form of a hook, and waits for it to finish.
type RunHook struct {
	Item *Item
	Form *DesiredObject
}

// Permissions implements Job.
func (j RunHook) Permissions() []Permission { return toWrite(j.Item, "create", "patch", "delete") }

// AwaitReady waits for an object to be ready.
type AwaitReady struct {
	noPermissions
	Item *Item
	// Condition is set if the object must have a Ready condition. For a kind that is registered
	// at run time, that applies only if its CRD turns out to report one.
	Condition bool
}

// AwaitKind waits for a kind to be served, and finds out how to reach its objects.
type AwaitKind struct {
	noPermissions
	Kind  schema.GroupVersionKind
	Items []*Item
	// Declared is set if the bundle provides or declares the kind, so that the wait gets the whole timeout.
	Declared bool
}

// AwaitWebhook waits until an admission webhook can be called.
type AwaitWebhook struct {
	noPermissions
	Webhook *topology.Webhook
	// Item is the webhook's configuration, if it is the bundle's.
	Item *Item
}

// AwaitConversionWebhook waits until a CRD's conversion webhook can be called.
type AwaitConversionWebhook struct {
	noPermissions
	CRD     string
	Service bundle.Ref
}

// SoftBarrier is a barrier that stops waiting for its soft edges once the run has stalled.
type SoftBarrier struct{ noPermissions }

// Backup saves what the run is going to destroy, before its first write. Plan.Permissions has what that needs.
type Backup struct{ noPermissions }

// Delete deletes an object, and waits until it is gone.
type Delete struct{ Item *Item }

// Permissions implements Job.
func (j Delete) Permissions() []Permission { return toWrite(j.Item, "delete") }

// DeleteNamespace deletes a namespace, unless a last look finds something in it that is to stay.
type DeleteNamespace struct {
	Item  *Item
	Check NamespaceCheck
}

// Permissions implements Job.
func (j DeleteNamespace) Permissions() []Permission { return toWrite(j.Item, "delete") }

// DeleteUnmanaged deletes objects of one kind that the release does not manage, and waits until they are gone.
type DeleteUnmanaged struct {
	Objects []catalog.Object
	// Final is set when the run cannot be rolled back once it has begun to delete them.
	Final bool
}

// Permissions implements Job.
func (j DeleteUnmanaged) Permissions() []Permission {
	return toWriteUnmanaged(j.Objects, "get", "delete")
}

// Orphan deletes custom resources with no clean-up, and leaves their dependents.
type Orphan struct {
	// Items are the release's own, and Objects the rest.
	Items   []*Item
	Objects []catalog.Object
	// ControllerStays is set if one of the objects has a controller that the release does not stop.
	ControllerStays bool
}

// Permissions implements Job.
func (j Orphan) Permissions() []Permission {
	needed := toWriteUnmanaged(j.Objects, "get", "patch", "delete")
	for _, item := range j.Items {
		needed = append(needed, toWrite(item, "patch", "delete")...)
	}
	return needed
}

// Detach makes a CRD work without its conversion webhook. The CRD need not be the release's.
type Detach struct {
	CRD *meta.CRD
}

// Permissions implements Job.
func (j Detach) Permissions() []Permission { return toMigrate(j.CRD) }

// RemoveServiceCalls takes some Services out of a webhook configuration or APIService that the release does not manage.
type RemoveServiceCalls struct {
	Caller   catalog.Object
	Services sets.Set[bundle.Ref]
}

// Permissions implements Job.
func (j RemoveServiceCalls) Permissions() []Permission {
	return toWriteUnmanaged([]catalog.Object{j.Caller}, "update", "delete")
}

// Unclaim takes the release's claim off a CRD.
type Unclaim struct{ Item *Item }

// Permissions implements Job.
func (j Unclaim) Permissions() []Permission { return toWrite(j.Item, "patch") }

// Restore returns an adopted object to what it was.
type Restore struct{ Item *Item }

// Permissions implements Job.
func (j Restore) Permissions() []Permission { return toWrite(j.Item, "update", "patch") }

// Forget leaves an object running, and removes the release's marks from it.
type Forget struct {
	Item *Item
	// Shared is set for a CRD that another release claims too, and that therefore stays Dunnage's.
	Shared bool
}

// Permissions implements Job.
func (j Forget) Permissions() []Permission { return toWrite(j.Item, "patch") }

// DropRecord deletes the record and releases the lock. Plan.Permissions has what that needs.
type DropRecord struct{ noPermissions }
