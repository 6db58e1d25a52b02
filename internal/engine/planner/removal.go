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
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// DecideRemoval gives each leaving item its action, and refuses a removal that
// would hurt what the release did not create.
func DecideRemoval(before *model.Decisions, atStake model.AtStake) *model.Decisions {
	d := amend(before)
	d.Removal.AtStake, d.ServiceCallers = atStake, slices.Concat(d.ServiceCallers, atStake.APIServices)
	for _, kind := range atStake.Kinds {
		d.Removal.ByKind = append(d.Removal.ByKind, &model.KindRemoval{StoredKind: kind})
	}
	d.Removal.Deleted = sets.New[types.UID]()
	staying, wanted := sets.New[types.UID](), map[schema.GroupKind]int{}
	for _, item := range d.Items {
		if !item.Leaving() && !item.IsHook() {
			wanted[item.Ref.GroupKind()]++
		}
		if item.Desired != nil && item.Meta != nil {
			staying.Insert(item.Meta.GetUID())
		}
	}
	for _, item := range d.Items {
		if !item.Leaving() {
			continue
		}
		decideLeaving(d, item, staying)
		if item.Action == plan.Delete && item.Meta != nil && !meta.IsCRD(item.Ref) {
			d.Removal.Deleted.Insert(item.Meta.GetUID())
		}
	}
	findDependants(d)
	for _, p := range d.Removal.ByKind {
		decidePopulation(d, p, wanted[p.Kind.GroupKind])
	}
	orphanOwn(d)
	findStrays(d)
	for _, item := range d.Items {
		if item.Action == plan.Unclaim && !d.Recorded {
			item.Action = plan.None // It has no claim to lose.
		}
	}
	checkSlips(d)
	return d
}

func decideLeaving(d *model.Decisions, item *model.Item, staying sets.Set[types.UID]) {
	keep := func(c plan.Code, summary string, remedies ...plan.Remedy) {
		item.LeavesRecord = true
		report(d, item.Offering(plan.Warning, c, summary, remedies...))
	}
	keepVolume := func() {
		keep(code.VolumeData, "stays, because deleting it may delete the data on its disk", remedy.Permit("To delete it", code.VolumeData, item.Ref))
	}
	switch {
	case item.Action == plan.RunHook && meta.IsVolume(item.Ref) && !d.Allows(code.VolumeData, item.Ref):
		keepVolume()
	case item.Action == plan.RunHook && meta.Keeps(d.HookForms(item)[0]):
		keep(code.ObjectKept, "stays, as its helm.sh/resource-policy asks")
	case item.Action == plan.RunHook:
		item.Action = plan.Delete // What the hook leaves behind.
	case apierrors.IsForbidden(item.ReadErr):
		readable(d, item)
	case item.ReadErr != nil:
		report(d, item.Finding(plan.Error, code.Unreadable, "is to be removed, and cannot be read: "+item.ReadErr.Error(),
			"Repair what serves this kind, and run again"))
	case item.Meta == nil && item.Entry != nil && item.Entry.UID == "" && givesBack(d, item) && !meta.HoldsData(item.Ref):
		item.Action, item.Original = plan.Restore, d.Originals[item.Ref] // It was deleted to be created anew, and that failed.
	case item.Meta == nil, item.Entry == nil, staying.Has(item.Meta.GetUID()):
		item.LeavesRecord = true // It is gone, or is wanted under another group's name.
	case !removable(d, item):
		if item.LeavesRecord = true; item.Entry.UID != "" {
			keep(code.ObjectKept, "stays: it is not the object that this release created, or has passed to another")
		}
	case meta.IsCRD(item.Ref):
		decideLeavingCRD(d, item)
	case givesBack(d, item):
		if item.Action, item.Original = plan.Restore, d.Originals[item.Ref]; item.Live != nil {
			item.Changes = fields.Diff(item.Live, fields.Restored(item.Live, item.Original))
		}
	case d.CreatedByFailedRun(item):
		item.Action = plan.Delete
	case meta.Keeps(item.Meta):
		keep(code.ObjectKept, "stays, as its helm.sh/resource-policy asks")
	case meta.IsNamespace(item.Ref) && slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, item.Ref.Name):
		keep(code.NamespaceKept, "stays: it is one of Kubernetes' own")
	case meta.IsVolume(item.Ref) && !d.Allows(code.VolumeData, item.Ref):
		keepVolume()
	case meta.IsVolume(item.Ref):
		item.Action = plan.Delete
		report(d, item.Finding(plan.Accepted, code.VolumeData, "is deleted, and the data on its disk may go with it; the backup holds the object, not the data", ""))
	default:
		item.Action = plan.Delete
	}
}

// removable goes by the recorded UID. Only where a killed run left none does the label count.
func removable(d *model.Decisions, item *model.Item) bool {
	if !d.Recorded {
		return true // claimUnrecorded has refused what is another's.
	}
	if item.Entry.UID != "" && item.Entry.UID != item.Meta.GetUID() {
		return meta.IsCRD(item.Ref) && claimed(d, item)
	}
	unclaimedYet := meta.IsCRD(item.Ref) && meta.Managed(item.Meta) && item.Entry.Original.Digest == ""
	return unclaimedYet || item.OwnedBy(d.Release, item.Meta)
}

// decideLeavingCRD is provisional where it says Delete: the CRD's population has the last word.
func decideLeavingCRD(d *model.Decisions, item *model.Item) {
	item.Action = plan.Unclaim
	switch others := otherClaims(d, item); {
	case len(others) > 0:
		item.Notes = []string{"stays, because the release " + names(others) + " claims it"}
		if service, ok := meta.ConverterService(d.CRDs[item.Ref.Name]); ok && d.Removal.Services.Has(service) {
			report(d, item.Finding(plan.Error, code.CRDConflict, fmt.Sprintf("the release %s claims it, and this release's %s converts it", names(others), service),
				"Remove that release first, or give it a conversion webhook of its own"))
		}
	case item.Entry.UID != "" && item.Entry.UID != item.Meta.GetUID():
		item.Notes = []string{"stays, because it is not the CRD that this release created"}
	case d.Uninstalls && !d.RemoveCRDs:
		item.Notes = []string{"stays; --crds would remove it"}
	case !d.Uninstalls && !d.CreatedByFailedRun(item) && meta.Keeps(item.Meta):
		item.Notes = []string{"stays, as its helm.sh/resource-policy asks"}
	default:
		item.Action = plan.Delete
	}
}

// orphanOwn extends --instances orphan to the release's instances of others' kinds,
// and to whatever else of its own is already stuck on a finalizer.
func orphanOwn(d *model.Decisions) {
	var refs []bundle.Ref
	for _, item := range d.Items {
		if !d.Orphans() || item.Action != plan.Delete || item.Meta == nil || item.IsHook() {
			continue
		}
		stuck := item.Meta.GetDeletionTimestamp() != nil && len(meta.ControllerFinalizers(item.Meta)) > 0 && !meta.HoldsData(item.Ref)
		if stuck || meta.IsInstance(item.Ref) {
			item.Action, refs = plan.Orphan, append(refs, item.Ref)
		}
	}
	if d.Removal.ControllerStays = len(refs) > 0; len(refs) > 0 {
		report(d, tally.About(plan.Finding{Severity: plan.Accepted, Code: code.NoCleanUp,
			Summary: tally.Of(len(refs), "object") + " of the release will be deleted with no clean-up; what they made keeps running"}, refs))
	}
}

// findStrays finds the webhook configurations and APIServices that a controller
// registered for a Service that is leaving. Left alone, they would block the cluster.
func findStrays(d *model.Decisions) {
	for _, caller := range d.ServiceCallers {
		ref := bundle.Object{Unstructured: caller}.Ref()
		service, _ := topology.ServiceOf(caller)
		for _, webhook := range topology.WebhooksOf(caller) {
			if d.Removal.Services.Has(webhook.Service) {
				service = webhook.Service
			}
		}
		if item := d.ByRef[ref]; item != nil && !item.LeavesRecord || !d.Removal.Services.Has(service) {
			continue
		}
		f := plan.Finding{Severity: plan.Warning, Code: code.StrayWebhook, Ref: ref,
			Summary: fmt.Sprintf("is not in the bundle, and calls %s, which is leaving; that part of it is removed, after a backup", service)}
		if owner, ok := meta.Owner(caller); ok && !d.Is(owner) {
			f.Severity, f.Summary = plan.Error, fmt.Sprintf("belongs to the release %s, and calls %s, which is leaving", owner, service)
			f.Hint = "Remove it from that release first"
		}
		report(d, f)
		d.Removal.DanglingCallers = append(d.Removal.DanglingCallers, catalog.Object{Object: caller, Kind: d.Catalog.Kinds[ref.GroupKind()]})
	}
}
