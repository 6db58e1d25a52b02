package planner

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// findDependents finds the custom resources that are deleted because their owners are.
// They need their controller for their clean-up as much as the release's own do.
func findDependents(d *model.Decisions) {
	var candidates []catalog.Object
	var kindOfCandidate []*model.KindRemoval
	for _, kind := range d.Removal.ByKind {
		for _, object := range kind.Objects {
			// The gate decides about a volume, and keeps an object of the release that is to stay.
			if !meta.IsVolume(object.Ref()) && !existsAfterRun(d, d.ByRef[object.Ref()]) {
				candidates = append(candidates, object)
				kindOfCandidate = append(kindOfCandidate, kind)
			}
		}
	}
	for _, i := range impact.Collected(d.Removal.Deleted, candidates) {
		d.Removal.Deleted.Insert(candidates[i].GetUID())
		kindOfCandidate[i].Dependents = append(kindOfCandidate[i].Dependents, candidates[i])
	}
}

// threat is what a removal would do to the custom resources of one kind that the release does not manage.
type threat struct {
	// unmanaged are all those custom resources.
	unmanaged []catalog.Object
	// deletedWithCRD is set if they would all be deleted with their CRD.
	deletedWithCRD bool
	// unreadable is set if their conversion webhook goes.
	unreadable bool
	// stranded are those that have a finalizer, and lose the controller that would clear it.
	stranded []catalog.Object
}

func (t threat) affected() []catalog.Object {
	if t.deletedWithCRD || t.unreadable {
		return t.unmanaged
	}
	return t.stranded
}

// decideCustomResources decides about the custom resources of one kind, and has the last word on whether their CRD is deleted.
// Staying is how many of them the release itself has after the run.
func decideCustomResources(d *model.Decisions, kind *model.KindRemoval, staying int) {
	crd := d.CRDItem(kind.Kind) // It is nil for a CRD that the bundle has never had, such as one that a controller registered.
	deletesCRD := isDeleted(crd)
	if kind.Err != nil {
		decideUnlistedKind(d, kind, deletesCRD)
		deletesCRD = false
	}
	deleted, unmanaged, restored := splitCustomResources(d, kind)
	t := threat{
		unmanaged: unmanaged,
		// An upgrade keeps a CRD that is in use, so only a delete threatens this.
		deletedWithCRD: deletesCRD && d.Uninstalls,
		unreadable:     losesConversionService(d, kind),
		stranded:       findStranded(d, kind, unmanaged),
	}
	// If another release also ships the CRD, --instances delete reaches only the affected custom resources.
	shared := isShared(d, crd)
	uninstallsKind := d.Uninstalls && kind.Provided && !shared
	decideUnmanaged(d, kind, t, deletesCRD || uninstallsKind)

	kind.Remaining = len(unmanaged) - len(kind.UnmanagedToDelete) + staying + restored
	asksUser := t.deletedWithCRD && d.Instances == model.RefuseIfAffected
	if deletesCRD && kind.Remaining > 0 && !asksUser {
		cancelCRDDeletion(d, crd)
		report(d, crd.Finding(plan.Warning, code.CRDKept, "stays, because it has "+tally.Of(kind.Remaining, "custom resource"), ""))
	}
	if d.Orphans() {
		orphanCustomResources(d, kind, deleted)
	} else {
		checkControllerRuns(d, kind, slices.Concat(deleted, kind.Dependents, kind.UnmanagedToDelete))
	}
	kind.Detach = t.unreadable && !shared && mustWorkWithoutWebhook(d, kind)
}

// isDeleted reports whether the run deletes an item, which may be nil.
func isDeleted(item *model.Item) bool { return item != nil && item.Action == plan.Delete }

// mustWorkWithoutWebhook reports whether a CRD is still needed once its conversion webhook has gone.
func mustWorkWithoutWebhook(d *model.Decisions, kind *model.KindRemoval) bool {
	if d.Orphans() && len(kind.Objects) > 0 {
		return true // The orphans are deleted after their controller has stopped.
	}
	crd := d.CRDItem(kind.Kind)
	if isDeleted(crd) {
		return false
	}
	leftBehindByRelease := crd != nil && crd.Leaving()
	return leftBehindByRelease || len(kind.Kept) > 0
}

// losesConversionService reports whether the run removes the Service that a CRD, as the run leaves it, calls for conversions.
func losesConversionService(d *model.Decisions, kind *model.KindRemoval) bool {
	definition := kind.CRD
	if crd := d.CRDItem(kind.Kind); crd != nil && crd.FinalCRD != nil {
		definition = crd.FinalCRD
	}
	service, ok := meta.ConversionService(definition)
	return ok && d.Removal.Services.Has(service)
}

// splitCustomResources returns the release's own custom resources that the run deletes, those that would be left in the
// cluster with the release not managing them, and how many return to the form that they had before their adoption.
func splitCustomResources(d *model.Decisions, kind *model.KindRemoval) (deleted, unmanaged []catalog.Object, restored int) {
	for _, object := range kind.Objects {
		item, goes := d.ByRef[object.Ref()], d.Removal.Deleted.Has(object.GetUID())
		switch {
		case goes && isDeleted(item):
			deleted = append(deleted, object)
		case goes:
			// It is a dependent of a deleted object.
		case item != nil && !item.Leaving():
			// It stays in the release.
		case item != nil && item.Action == plan.Restore:
			restored++
		default:
			unmanaged = append(unmanaged, object)
		}
	}
	return deleted, unmanaged, restored
}

// findStranded returns the unmanaged custom resources that would be left with a finalizer and no controller.
// It only warns of those that seem to have another controller.
func findStranded(d *model.Decisions, kind *model.KindRemoval, unmanaged []catalog.Object) (stranded []catalog.Object) {
	resource := kind.Kind.Resource().GroupResource()
	losesControllerIn := map[string]bool{}
	var doubtful []catalog.Object
	for _, object := range unmanaged {
		namespace := object.GetNamespace()
		if _, known := losesControllerIn[namespace]; !known {
			losesControllerIn[namespace] = losesController(d, resource, namespace)
		}
		if !losesControllerIn[namespace] || !hasControllerFinalizer(object) {
			continue
		}
		if seemsToHaveOtherController(d, kind, object) {
			doubtful = append(doubtful, object)
		} else {
			stranded = append(stranded, object)
		}
	}
	if len(doubtful) > 0 {
		report(d, customResourcesFinding(kind, plan.Warning, code.NoCleanUp, doubtful,
			"with a finalizer will stay; the run removes a controller that may write them, and assumes that they have another"))
	}
	return stranded
}

// seemsToHaveOtherController reports whether a custom resource seems not to depend on the release's controllers.
func seemsToHaveOtherController(d *model.Decisions, kind *model.KindRemoval, object catalog.Object) bool {
	controllers := d.TopologyBefore.Controllers(kind.Kind.Resource().GroupResource(), object.GetNamespace())
	return predatesControllers(d, object, controllers) || onlyImplementsKind(d, kind, controllers)
}

// predatesControllers reports whether the failed run created all the controllers, and none of them is older than the object.
func predatesControllers(d *model.Decisions, object catalog.Object, controllers []*topology.Workload) bool {
	for _, controller := range controllers {
		item := d.ByRef[controller.Ref]
		isOlder := item.Meta != nil && item.Meta.GetCreationTimestamp().Time.Before(object.GetCreationTimestamp().Time)
		if isOlder || !d.CreatedByFailedRun(item) {
			return false
		}
	}
	return true
}

// onlyImplementsKind reports whether the release has kinds of its own in other API groups, and
// its controllers merely implement this kind too, as many do with the Gateway API.
func onlyImplementsKind(d *model.Decisions, kind *model.KindRemoval, controllers []*topology.Workload) bool {
	if kind.Provided || slices.ContainsFunc(controllers, (*topology.Workload).Registers) {
		return false
	}
	providedGroups := sets.New[string]()
	for _, other := range d.Removal.ByKind {
		if other.Provided {
			providedGroups.Insert(other.Kind.Group)
		}
	}
	return providedGroups.Len() > 0 && !providedGroups.Has(kind.Kind.Group)
}

// decideUnmanaged applies --instances to the custom resources that the release does not manage.
// If the run removes the kind altogether, the choice to delete reaches them all, and not only the affected ones.
func decideUnmanaged(d *model.Decisions, kind *model.KindRemoval, t threat, removesKind bool) {
	switch d.Instances {
	case model.DeleteInstances, model.OrphanInstances:
		kind.UnmanagedToDelete = t.affected()
		if removesKind {
			kind.UnmanagedToDelete = t.unmanaged
		}
		for _, object := range kind.UnmanagedToDelete {
			d.Removal.Deleted.Insert(object.GetUID())
		}
		if len(kind.UnmanagedToDelete) > 0 {
			report(d, customResourcesFinding(kind, plan.Accepted, code.ForeignInstances, kind.UnmanagedToDelete,
				"that this release did not create will be deleted, after a backup"))
		}
	case model.KeepInstances:
		kind.Kept = t.affected()
		if len(t.stranded) > 0 {
			f := customResourcesFinding(kind, plan.Warning, code.NoCleanUp, t.stranded, "will keep a finalizer that no controller is left to clear")
			report(d, remedy.Advise(f, "Install the controller again before you delete them"))
		}
	case model.RefuseIfAffected:
		if len(t.affected()) > 0 {
			report(d, refusalFor(kind, t))
		}
	}
}

func refusalFor(kind *model.KindRemoval, t threat) plan.Finding {
	fate := "would be stranded on a finalizer, with the controller gone"
	switch {
	case t.deletedWithCRD:
		fate = "would be deleted with the CRD"
	case t.unreadable:
		fate = "would be left unreadable, with the conversion webhook gone"
	}
	f := customResourcesFinding(kind, plan.Error, code.ForeignInstances, t.affected(), "that this release did not create "+fate)
	return remedy.Offer(f,
		remedy.Set("Delete them after a backup, and let the controller clean up", remedy.Instances, string(model.DeleteInstances)),
		impact.KeepCustomResources(),
		remedy.Set("Or delete them and leave what they made running", remedy.Instances, string(model.OrphanInstances)))
}

// customResourcesFinding returns a finding on a CRD whose summary counts some of its custom resources, and goes on with the predicate.
func customResourcesFinding(
	kind *model.KindRemoval, severity plan.Severity, c plan.Code, objects []catalog.Object, predicate string,
) plan.Finding {
	summary := tally.Of(len(objects), "custom resource") + " " + predicate
	f := plan.Finding{Severity: severity, Code: c, Ref: meta.CRDRef(kind.Kind.CRDName()), Summary: summary}
	return tally.About(f, catalog.Refs(objects))
}

// decideUnlistedKind decides about a kind whose custom resources could not all be listed. An upgrade keeps the CRD.
// Otherwise the run is refused if it would delete the CRD, or if the CRD has a conversion webhook that may be leaving.
func decideUnlistedKind(d *model.Decisions, kind *model.KindRemoval, deletesCRD bool) {
	f := plan.Finding{
		Severity: plan.Unchecked, Code: code.Unreadable, Ref: meta.CRDRef(kind.Kind.CRDName()),
		Summary: "its custom resources cannot all be listed, so some that the release does not manage may be affected: " + kind.Err.Error(),
	}
	hasConversionWebhook := kind.CRD != nil && meta.ConversionWebhook(kind.CRD) != nil
	switch {
	case deletesCRD && !d.Uninstalls:
		cancelCRDDeletion(d, d.CRDItem(kind.Kind))
	case deletesCRD, hasConversionWebhook:
		f.Severity, f.Hint = plan.Error, "Repair its conversion webhook, or use an account that may list them in all namespaces"
	}
	report(d, f)
}

// cancelCRDDeletion keeps a CRD. It stays in the record if the release goes on, so that a later run deletes it once it is unused.
func cancelCRDDeletion(d *model.Decisions, crd *model.Item) {
	crd.Action = plan.None
	if d.EndsRelease {
		crd.Action = plan.Unclaim
	}
}

// orphanCustomResources applies --instances orphan to the release's own custom resources, and reports all the kind's orphans.
func orphanCustomResources(d *model.Decisions, kind *model.KindRemoval, own []catalog.Object) {
	for _, object := range own {
		d.ByRef[object.Ref()].Action = plan.Orphan
	}
	if orphans := slices.Concat(own, kind.Dependents, kind.UnmanagedToDelete); len(orphans) > 0 {
		report(d, customResourcesFinding(kind, plan.Accepted, code.NoCleanUp, orphans,
			"will be deleted with no clean-up; what they made keeps running"))
	}
}

// checkControllerRuns refuses to delete custom resources with a finalizer if no controller runs that would clear it.
func checkControllerRuns(d *model.Decisions, kind *model.KindRemoval, deleted []catalog.Object) {
	resource := kind.Kind.Resource().GroupResource()
	controllers := d.TopologyBefore.Controllers(resource, topology.AnyNamespace)
	finalized := slices.DeleteFunc(deleted, func(object catalog.Object) bool { return !hasControllerFinalizer(object) })
	if len(finalized) == 0 || !topology.AllScaledToZero(controllers) {
		return
	}
	// A shared kind may have another release's controller, and one that this run starts again will serve too.
	hasReplicas := func(w *topology.Workload) bool { return !w.ScaledToZero }
	runsAfter := slices.ContainsFunc(d.TopologyAfter.Controllers(resource, topology.AnyNamespace), hasReplicas)
	if runsAfter || isShared(d, d.CRDItem(kind.Kind)) {
		return
	}
	controller, state := controllers[0].Ref, "has no replicas"
	if isGoneOrTerminating(d.ByRef[controller].Meta) {
		state = "is gone"
	}
	finalizers := strings.Join(meta.ControllerFinalizers(finalized[0]), ", ")
	f := customResourcesFinding(kind, plan.Error, code.ControllerDown, finalized,
		fmt.Sprintf("would hang on the finalizer %s, because %s %s", finalizers, controller, state))
	report(d, remedy.Offer(f, remedy.Do("Bring the controller back, by scaling it up or applying the release again"), model.SkipCleanUp()))
}
