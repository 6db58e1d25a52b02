package model

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/versions"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/plan"
)

// Removal is what the planner has decided in order to take things away.
type Removal struct {
	AtStake
	// Services are the release's Services that will have nothing behind them.
	Services sets.Set[bundle.Ref]
	// ByKind has the decisions about each of the kinds at stake.
	ByKind []*KindRemoval
	// Deleted has the UIDs of the objects that the run deletes, CRDs apart.
	Deleted sets.Set[types.UID]
	// DanglingCallers are the unmanaged webhook configurations and APIServices that call one of the Services.
	DanglingCallers []catalog.Object
	// ControllerStays is set when an orphaned object's controller is not the release's to stop.
	ControllerStays bool
	// ExposedToHooks are the custom resources that are to stay or be orphaned, and that a delete hook is allowed to delete.
	ExposedToHooks []catalog.Object
	// HookUninstalls is set when a pre-delete hook is there to delete custom resources that the run deletes too.
	HookUninstalls bool
	// HelmRecords are the Secrets of the Helm releases that the run takes over.
	HelmRecords []catalog.Object
}

// KindRemoval is what becomes of the custom resources of one kind.
type KindRemoval struct {
	StoredKind
	// Dependents are deleted because the run deletes their owners.
	Dependents []catalog.Object
	// UnmanagedToDelete are those that the release does not manage, and that the user has chosen to delete.
	UnmanagedToDelete []catalog.Object
	// Kept are those that the user has chosen to keep, although they lose their controller or their conversion webhook.
	Kept []catalog.Object
	// Remaining counts those that are left after the run.
	Remaining int
	// Detach is set if the CRD has to do without its conversion webhook from now on.
	Detach bool
}

// References is what is known of the owner references that name a version which stops being served.
type References struct {
	Removals []versions.Removal
	// Unlisted are the kinds that could not be searched, of which the plan tells the user.
	Unlisted []catalog.Unlisted
	// Blocked is set when a webhook that does not answer would refuse the write that moves a reference.
	Blocked bool
}

// Orphaned returns the objects that the run deletes with no clean-up.
func (d *Decisions) Orphaned() (objects []catalog.Object) {
	if !d.Orphans() {
		return nil
	}
	for _, item := range d.Items {
		if item.Action == plan.Orphan {
			objects = append(objects, catalog.Object{Object: item.Meta, Kind: item.Kind})
		}
	}
	for _, kind := range d.Removal.ByKind {
		objects = slices.Concat(objects, kind.Dependents, kind.UnmanagedToDelete)
	}
	return objects
}

// SkipCleanUp is the remedy for custom resources whose finalizers do not clear.
func SkipCleanUp() plan.Remedy {
	return remedy.Set("Or skip its clean-up", remedy.Instances, string(OrphanInstances))
}
