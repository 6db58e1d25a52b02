package planner

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// DecideRemoval gives each leaving item its action, and refuses a removal that
// would hurt what the release did not create.
func DecideRemoval(s *work.State) {
	s.Removal.Going = sets.New[types.UID]()
	staying, wanted := sets.New[types.UID](), map[schema.GroupKind]int{}
	for _, item := range s.Items {
		if !item.Leaving() && !item.IsHook() {
			wanted[item.Ref.GroupKind()]++
		}
		if item.Want != nil && item.Meta != nil {
			staying.Insert(item.Meta.GetUID())
		}
	}
	for _, item := range s.Items {
		if !item.Leaving() {
			continue
		}
		decideLeaving(s, item, staying)
		if item.Action == plan.Delete && item.Meta != nil && !meta.IsCRD(item.Ref) {
			s.Removal.Going.Insert(item.Meta.GetUID())
		}
	}
	findDependants(s)
	for _, p := range s.Removal.Populations {
		decidePopulation(s, p, wanted[p.Kind.GroupKind])
	}
	orphanOwn(s)
	findStrays(s)
	for _, item := range s.Items {
		if item.Action == plan.Unclaim && s.Unrecorded {
			item.Action = plan.None // It has no claim to lose.
		}
	}
}

func decideLeaving(s *work.State, item *work.Item, staying sets.Set[types.UID]) {
	keep := func(c plan.Code, summary string, remedies ...plan.Remedy) {
		item.Dropped = true
		s.Report(item.Offering(plan.Warning, c, summary, remedies...))
	}
	keepVolume := func() {
		keep(code.VolumeData, "stays, because deleting it may delete the data on its disk", remedy.Permit("To delete it", code.VolumeData, item.Ref))
	}
	switch {
	case item.Action == plan.RunHook && meta.IsVolume(item.Ref) && !s.Allows(code.VolumeData, item.Ref):
		keepVolume()
	case item.Action == plan.RunHook && meta.Keeps(s.Runs(item)[0]):
		keep(code.ObjectKept, "stays, as its helm.sh/resource-policy asks")
	case item.Action == plan.RunHook:
		item.Action = plan.Delete // What the hook leaves behind.
	case apierrors.IsForbidden(item.ReadErr):
		readable(s, item)
	case item.ReadErr != nil:
		s.Report(item.Finding(plan.Error, code.Unreadable, "is to be removed, and cannot be read: "+item.ReadErr.Error(),
			"Repair what serves this kind, and run again"))
	case item.Meta == nil && item.Entry != nil && item.Entry.UID == "" && givesBack(s, item) && !meta.HoldsData(item.Ref):
		item.Action, item.Original = plan.Restore, s.Originals[item.Ref] // It was deleted to be created anew, and that failed.
	case item.Meta == nil, item.Entry == nil, staying.Has(item.Meta.GetUID()):
		item.Dropped = true // It is gone, or is wanted under another group's name.
	case !removable(s, item):
		if item.Dropped = true; item.Entry.UID != "" {
			keep(code.ObjectKept, "stays: it is not the object that this release created, or has passed to another")
		}
	case meta.IsCRD(item.Ref):
		decideLeavingCRD(s, item)
	case givesBack(s, item):
		if item.Action, item.Original = plan.Restore, s.Originals[item.Ref]; item.Live != nil {
			item.Changes = fields.Diff(item.Live, fields.Restored(item.Live, item.Original))
		}
	case s.Fresh(item):
		item.Action = plan.Delete
	case meta.Keeps(item.Meta):
		keep(code.ObjectKept, "stays, as its helm.sh/resource-policy asks")
	case meta.IsNamespace(item.Ref) && slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, item.Ref.Name):
		keep(code.NamespaceKept, "stays: it is one of Kubernetes' own")
	case meta.IsVolume(item.Ref) && !s.Allows(code.VolumeData, item.Ref):
		keepVolume()
	case meta.IsVolume(item.Ref):
		item.Action = plan.Delete
		s.Report(item.Finding(plan.Accepted, code.VolumeData, "is deleted, and the data on its disk may go with it; the backup holds the object, not the data", ""))
	default:
		item.Action = plan.Delete
	}
}

// removable goes by the recorded UID. Only where a killed run left none does the label count.
func removable(s *work.State, item *work.Item) bool {
	if s.Unrecorded {
		return true // ClaimUnrecorded has refused what is another's.
	}
	if item.Entry.UID != "" && item.Entry.UID != item.Meta.GetUID() {
		return meta.IsCRD(item.Ref) && claimed(s, item)
	}
	unclaimedYet := meta.IsCRD(item.Ref) && meta.Managed(item.Meta) && item.Entry.Original.Digest == ""
	return unclaimedYet || item.OwnedBy(s.Release, item.Meta)
}

// decideLeavingCRD is provisional where it says Delete: the CRD's population has the last word.
func decideLeavingCRD(s *work.State, item *work.Item) {
	item.Action = plan.Unclaim
	switch others := otherClaims(s, item); {
	case len(others) > 0:
		item.Notes = []string{"stays, because the release " + names(others) + " claims it"}
		if service, ok := meta.ConverterService(s.CRDs[item.Ref.Name]); ok && s.Removal.Services.Has(service) {
			s.Report(item.Finding(plan.Error, code.CRDConflict, fmt.Sprintf("the release %s claims it, and this release's %s converts it", names(others), service),
				"Remove that release first, or give it a conversion webhook of its own"))
		}
	case item.Entry.UID != "" && item.Entry.UID != item.Meta.GetUID():
		item.Notes = []string{"stays, because it is not the CRD that this release created"}
	case s.Operation == plan.OpDelete && !s.RemoveCRDs:
		item.Notes = []string{"stays; --crds would remove it"}
	case s.Operation != plan.OpDelete && !s.Fresh(item) && meta.Keeps(item.Meta):
		item.Notes = []string{"stays, as its helm.sh/resource-policy asks"}
	default:
		item.Action = plan.Delete
	}
}

// orphanOwn extends --instances orphan to the release's instances of others' kinds,
// and to whatever else of its own is already stuck on a finalizer.
func orphanOwn(s *work.State) {
	var refs []bundle.Ref
	for _, item := range s.Items {
		if s.Instances != work.OrphanInstances || item.Action != plan.Delete || item.Meta == nil || item.IsHook() {
			continue
		}
		stuck := item.Meta.GetDeletionTimestamp() != nil && len(work.Finalizers(item.Meta)) > 0 && !meta.HoldsData(item.Ref)
		if stuck || meta.IsInstance(item.Ref) {
			item.Action, refs = plan.Orphan, append(refs, item.Ref)
		}
	}
	if s.Removal.ControllerStays = len(refs) > 0; len(refs) > 0 {
		s.Report(tally.About(plan.Finding{Severity: plan.Accepted, Code: code.NoCleanUp,
			Summary: tally.Of(len(refs), "object") + " of the release will be deleted with no clean-up; what they made keeps running"}, refs))
	}
}

// findStrays finds the webhook configurations and APIServices that a controller
// registered for a Service that is leaving. Left alone, they would block the cluster.
func findStrays(s *work.State) {
	for _, caller := range s.Callers {
		ref := bundle.Object{Unstructured: caller}.Ref()
		service, _ := topology.ServiceOf(caller)
		for _, webhook := range topology.WebhooksOf(caller) {
			if s.Removal.Services.Has(webhook.Service) {
				service = webhook.Service
			}
		}
		if item := s.ByRef[ref]; item != nil && !item.Dropped || !s.Removal.Services.Has(service) {
			continue
		}
		f := plan.Finding{Severity: plan.Warning, Code: code.StrayWebhook, Ref: ref,
			Summary: fmt.Sprintf("is not in the bundle, and calls %s, which is leaving; that part of it is removed, after a backup", service)}
		if owner, ok := meta.Owner(caller); ok && !s.Is(owner) {
			f.Severity, f.Summary = plan.Error, fmt.Sprintf("belongs to the release %s, and calls %s, which is leaving", owner, service)
			f.Hint = "Remove it from that release first"
		}
		s.Report(f)
		s.Removal.Strays = append(s.Removal.Strays, work.Resident{Object: caller, Kind: s.Catalog.Kinds[ref.GroupKind()]})
	}
}
