package planner

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// DecideRemoval gives each leaving item its action. It refuses a removal that
// would delete, strand or make unreadable a custom resource that the release does not manage.
func DecideRemoval(before *model.Decisions, atStake model.AtStake) *model.Decisions {
	d := amend(before)
	d.Removal.AtStake = atStake
	d.ServiceCallers = slices.Concat(d.ServiceCallers, atStake.APIServices)
	for _, kind := range atStake.Kinds {
		d.Removal.ByKind = append(d.Removal.ByKind, &model.KindRemoval{StoredKind: kind})
	}
	decideLeavingItems(d)
	findDependents(d)
	staying := countStayingByKind(d)
	for _, kind := range d.Removal.ByKind {
		decideCustomResources(d, kind, staying[kind.Kind.GroupKind])
	}
	orphanRemainingItems(d)
	checkDeleteHooks(d)
	findDanglingCallers(d)
	for _, item := range d.Items {
		if item.Action == plan.Unclaim && !d.Recorded {
			item.Action = plan.None // A run with no release has no claim to remove.
		}
	}
	checkSuspiciousPrune(d)
	return d
}

func countStayingByKind(d *model.Decisions) map[schema.GroupKind]int {
	counts := map[schema.GroupKind]int{}
	for _, item := range d.Items {
		if !item.Leaving() && !item.IsHook() {
			counts[item.Ref.GroupKind()]++
		}
	}
	return counts
}

func decideLeavingItems(d *model.Decisions) {
	desiredUIDs := sets.New[types.UID]()
	for _, item := range d.Items {
		if item.Desired != nil && item.Meta != nil {
			desiredUIDs.Insert(item.Meta.GetUID())
		}
	}
	d.Removal.Deleted = sets.New[types.UID]()
	for _, item := range d.Items {
		if !item.Leaving() {
			continue
		}
		decideLeaving(d, item, desiredUIDs)
		if item.Action == plan.Delete && item.Meta != nil && !meta.IsCRD(item.Ref) {
			d.Removal.Deleted.Insert(item.Meta.GetUID())
		}
	}
}

// decideLeaving decides about an item that the bundle lacks. The first case that applies wins.
func decideLeaving(d *model.Decisions, item *model.Item, desiredUIDs sets.Set[types.UID]) {
	switch {
	case item.Action == plan.RunHook:
		decideAfterDeleteHook(d, item)
	case apierrors.IsForbidden(item.ReadErr):
		decideUnreadable(d, item)
	case item.ReadErr != nil:
		report(d, item.Finding(plan.Error, code.Unreadable, "is to be removed, and cannot be read: "+item.ReadErr.Error(),
			"Repair what serves this kind, and run again"))
	case wasLostInRecreate(d, item):
		decideRestore(d, item)
	case item.Meta == nil, item.Entry == nil:
		item.LeavesRecord = true // It is gone, or was never recorded.
	case desiredUIDs.Has(item.Meta.GetUID()):
		item.LeavesRecord = true // Two API groups serve the object, and the bundle has it under the other.
	case !mayRemove(d, item):
		item.LeavesRecord = true
		if wasCreated(item) {
			leaveInCluster(d, item, code.ObjectKept, "stays: it is not the object that this release created, or has passed to another")
		}
	case meta.IsCRD(item.Ref):
		decideLeavingCRD(d, item)
	case returnsToOriginal(d, item):
		decideRestore(d, item)
	case d.CreatedByFailedRun(item):
		item.Action = plan.Delete
	case meta.Keeps(item.Meta):
		leaveInCluster(d, item, code.ObjectKept, keptByPolicy)
	case isSystemNamespace(item.Ref):
		leaveInCluster(d, item, code.NamespaceKept, "stays: it is one of Kubernetes' own")
	case meta.IsVolume(item.Ref) && !d.Allows(code.VolumeData, item.Ref):
		leaveVolume(d, item)
	case meta.IsVolume(item.Ref):
		item.Action = plan.Delete
		report(d, item.Finding(plan.Accepted, code.VolumeData,
			"is deleted, and the data on its disk may go with it; the backup contains the object, not the data", ""))
	default:
		item.Action = plan.Delete
	}
}

const keptByPolicy = "stays, as its helm.sh/resource-policy asks"

// decideAfterDeleteHook decides what becomes of the object that a delete hook creates, once the hook has run.
func decideAfterDeleteHook(d *model.Decisions, item *model.Item) {
	switch {
	case meta.IsVolume(item.Ref) && !d.Allows(code.VolumeData, item.Ref):
		leaveVolume(d, item)
	case meta.Keeps(d.HookForms(item)[0]):
		leaveInCluster(d, item, code.ObjectKept, keptByPolicy)
	default:
		item.Action = plan.Delete
	}
}

// leaveInCluster drops an item from the record without deleting its object, and warns of that.
func leaveInCluster(d *model.Decisions, item *model.Item, c plan.Code, summary string, remedies ...plan.Remedy) {
	item.LeavesRecord = true
	report(d, item.Offering(plan.Warning, c, summary, remedies...))
}

func leaveVolume(d *model.Decisions, item *model.Item) {
	leaveInCluster(d, item, code.VolumeData, "stays, because deleting it may delete the data on its disk",
		remedy.Permit("To delete it", code.VolumeData, item.Ref))
}

func isSystemNamespace(ref bundle.Ref) bool {
	return meta.IsNamespace(ref) && slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, ref.Name)
}

// wasLostInRecreate reports whether a run deleted an adopted object in order to create it anew, and failed in between.
func wasLostInRecreate(d *model.Decisions, item *model.Item) bool {
	awaitsCreation := item.Meta == nil && item.Entry != nil && !wasCreated(item)
	return awaitsCreation && returnsToOriginal(d, item) && !meta.ContainsData(item.Ref)
}

// decideRestore returns an adopted object to the form that it had before its adoption.
func decideRestore(d *model.Decisions, item *model.Item) {
	item.Action, item.Original = plan.Restore, d.Originals[item.Ref]
	if item.Live != nil {
		item.Changes = fields.Diff(item.Live, fields.UndoAdoption(item.Live, item.Original))
	}
}

// decideLeavingCRD either deletes a CRD, or only removes the release's claim from it.
// A delete is provisional: decideCustomResources keeps a CRD that is still in use.
func decideLeavingCRD(d *model.Decisions, item *model.Item) {
	item.Action = plan.Unclaim
	switch {
	case isShared(d, item):
		releases := joinReleases(otherClaims(d, item))
		item.Notes = []string{"stays, because the release " + releases + " claims it"}
		if service, ok := meta.ConversionService(d.CRDs[item.Ref.Name]); ok && d.Removal.Services.Has(service) {
			summary := fmt.Sprintf("the release %s claims it, and this release's %s converts it", releases, service)
			report(d, item.Finding(plan.Error, code.CRDConflict, summary, "Remove that release first, or give it a conversion webhook of its own"))
		}
	case wasReplaced(item):
		item.Notes = []string{"stays, because it is not the CRD that this release created"}
	case d.Uninstalls && !d.RemoveCRDs:
		item.Notes = []string{"stays; --crds would remove it"}
	case !d.Uninstalls && !d.CreatedByFailedRun(item) && meta.Keeps(item.Meta):
		item.Notes = []string{keptByPolicy}
	default:
		item.Action = plan.Delete
	}
}

// orphanRemainingItems extends --instances orphan to the release's custom resources of kinds that it does not provide,
// and to any other of its objects that is already stuck on a finalizer. Their controllers are not the release's to stop.
func orphanRemainingItems(d *model.Decisions) {
	if !d.Orphans() {
		return
	}
	var orphans []bundle.Ref
	for _, item := range d.Items {
		if item.Action != plan.Delete || item.Meta == nil || item.IsHook() {
			continue
		}
		stuck := item.Meta.GetDeletionTimestamp() != nil && hasControllerFinalizer(item.Meta) && !meta.ContainsData(item.Ref)
		if stuck || meta.IsCustomResource(item.Ref) {
			item.Action = plan.Orphan
			orphans = append(orphans, item.Ref)
		}
	}
	if len(orphans) == 0 {
		return
	}
	d.Removal.ControllerStays = true
	summary := tally.Of(len(orphans), "object") + " of the release will be deleted with no clean-up; what they made keeps running"
	report(d, tally.About(plan.Finding{Severity: plan.Accepted, Code: code.NoCleanUp, Summary: summary}, orphans))
}
