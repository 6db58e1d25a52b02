package planner

import (
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// decideObject decides about a desired object that is neither a CRD nor a hook.
func decideObject(d *model.Decisions, item *model.Item) {
	keepPlainStatus(d, item)
	item.Body = item.Desired.Unstructured
	item.Replicas = fields.Replicas(item.Body, scalePath(d.Definition(item), item.Version))
	switch {
	case item.ReadErr != nil:
		decideUnreadable(d, item)
	case isGoneOrTerminating(item.Meta) && expiredAfterRunning(d, item):
		noteUnknownOutcome(d, item) // It does not run again: it may well have done its work.
	case item.Meta == nil:
		decideAbsent(item)
	case item.Meta.GetDeletionTimestamp() != nil:
		decideTerminating(d, item)
	case failedBeforeThisBundle(d, item):
		item.Action, item.Notes = plan.Recreate, []string{"it has failed in an earlier run, and runs again"}
	case item.UpToDate():
		keepScaleToZero(d, item) // There is nothing to write, but nothing must wait for a workload that is stopped.
	case item.OwnedBy(d.Release, item.Meta):
		decideUpdate(d, item, plan.Update)
	case mayAdopt(d, item):
		decideUpdate(d, item, plan.Adopt)
	case meta.IsNamespace(item.Ref):
		useNamespaceAsIs(d, item)
	case appearedDuringKilledRun(d, item):
		decideUpdate(d, item, plan.Adopt)
	default:
		report(d, notOursFinding(d, item))
	}
}

func decideHook(d *model.Decisions, item *model.Item) {
	isUnmanaged := item.Meta != nil && !item.OwnedBy(d.Release, item.Meta)
	switch {
	case len(d.HookForms(item)) == 0:
		// The hook is for another event.
	case item.ReadErr != nil && !meta.IsCustomResource(item.Ref):
		decideUnreadable(d, item)
	case isUnmanaged && meta.IsNamespace(item.Ref):
		item.UsedAsIs, item.Hooks = true, nil
	case isUnmanaged && !mayAdopt(d, item) && !isLeftByHelmHook(d, item):
		report(d, notOursFinding(d, item))
	default:
		item.Action = plan.RunHook
	}
}

// keepPlainStatus puts the bundle's status back into a custom resource whose CRD has no status subresource.
// The status is then a field like any other, and is applied with the rest.
func keepPlainStatus(d *model.Decisions, item *model.Item) {
	version, status := meta.Version(d.Definition(item), item.Version), item.Desired.Given.Object["status"]
	if version == nil || status == nil {
		return
	}
	if version.Subresources != nil && version.Subresources.Status != nil {
		return
	}
	withStatus := *item.Desired
	withStatus.Unstructured = fields.ShallowCopy(item.Desired.Unstructured)
	withStatus.Unstructured.Object["status"] = status
	item.Desired = &withStatus
}

// decideUnreadable decides about an item whose live object could not be read. That usually refuses the run.
func decideUnreadable(d *model.Decisions, item *model.Item) {
	cause, forbidden := item.ReadErr.Error(), apierrors.IsForbidden(item.ReadErr)
	switch {
	case forbidden && meta.IsNamespace(item.Ref):
		item.UsedAsIs = true // A user who is confined to a namespace often may not read the Namespace itself.
	case forbidden:
		report(d, item.Finding(plan.Error, code.Forbidden, "cannot be read: "+cause, "Use an account that may get and list this kind"))
	case !meta.IsCustomResource(item.Ref):
		report(d, item.Finding(plan.Error, code.Unreadable, "cannot be read: "+cause, "Run again once the server answers"))
	default:
		// A custom resource may be unreadable because its conversion webhook is down, which may be
		// the very thing that the run repairs. The write has preconditions of its own that keep it safe.
		item.Action = plan.Create
		if wasCreated(item) {
			item.Action = plan.Update
		}
		report(d, item.Finding(plan.Unchecked, code.Unreadable, "cannot be read, so its changes are not known: "+cause, ""))
	}
}

func decideAbsent(item *model.Item) {
	if wasCreated(item) && item.Desired.Generated {
		return // An object with a generateName is created once. This one has run, and has been deleted since.
	}
	item.Action = plan.Create
	if wasCreated(item) {
		item.Notes = []string{"it was deleted since the last run"}
	}
}

func decideTerminating(d *model.Decisions, item *model.Item) {
	if item.OwnedBy(d.Release, item.Meta) && !meta.IsNamespace(item.Ref) {
		item.Action, item.Notes = plan.Create, []string{"once the one that is being deleted has gone"}
		return
	}
	report(d, terminatingFinding(item))
}

func terminatingFinding(item *model.Item) plan.Finding {
	return item.Finding(plan.Error, code.Terminating, "is being deleted", "Run again once it has gone")
}

// decideUpdate plans an apply to a live object. The action is Update or Adopt.
func decideUpdate(d *model.Decisions, item *model.Item, action plan.Action) {
	item.Action = action
	decideFields(d, item)
	item.Changes = predictedChanges(d, item)

	lastApplyFinished := item.Entry != nil && item.Entry.FieldsHash != ""
	if action == plan.Update && lastApplyFinished && item.Entry.Content.Digest == item.Desired.Digest {
		item.Notes = []string{"edited since the last run; the bundle's fields are taken back"}
	}
}

// useNamespaceAsIs leaves an unmanaged namespace alone, and warns if it lacks labels that the bundle gives it.
func useNamespaceAsIs(d *model.Decisions, item *model.Item) {
	item.UsedAsIs = true
	releaseLabels := meta.Labels(d.Release, item.Ref)
	var missing []string
	for key, value := range item.Desired.GetLabels() {
		_, isReleaseLabel := releaseLabels[key]
		if !isReleaseLabel && item.Meta.GetLabels()[key] != value {
			missing = append(missing, key+"="+value)
		}
	}
	if len(missing) == 0 {
		return
	}
	slices.Sort(missing)
	f := item.Offering(plan.Warning, code.UsedAsIs, "exists and is used as it is, without these labels of the bundle",
		remedy.Set("To apply them", remedy.Adopt, ""))
	f.Details = missing
	report(d, f)
}

// expiredAfterRunning reports whether an item is a Job that was created, and whose ttlSecondsAfterFinished explains
// why it is gone. Like a hook, such a Job runs again only when the bundle changes.
func expiredAfterRunning(d *model.Decisions, item *model.Item) bool {
	_, expires, _ := unstructured.NestedInt64(item.Body.Object, "spec", "ttlSecondsAfterFinished")
	return expires && item.RunsOnce() && wasCreated(item) && isRepair(d.Desired)
}

// failedBeforeThisBundle reports whether an item is a Job or a Pod that has failed for good, and that the run may cure, as by correcting
// its ConfigMap. Kubernetes never starts it again. An automatic rollback leaves it, since it may be the very cause of the failure.
func failedBeforeThisBundle(d *model.Decisions, item *model.Item) bool {
	if !item.RunsOnce() || item.Live == nil || !item.OwnedBy(d.Release, item.Meta) {
		return false
	}
	return health.HasFailedForGood(item.Live) && !d.MustFinish && !isRepair(d.Desired)
}

// noteUnknownOutcome reports a Job that has gone before any run saw it succeed, as after a run with --wait=false.
func noteUnknownOutcome(d *model.Decisions, item *model.Item) {
	if item.Entry.OutcomeUnknown && !d.NoWait {
		report(d, item.Finding(plan.Unchecked, code.NotReady, "was deleted by its ttlSecondsAfterFinished, and no run has seen it succeed",
			"See whether it has done its work. It runs again when the bundle changes"))
	}
}

// scalePath returns where a kind has its replica count. The CRD is nil for a built-in kind.
func scalePath(crd *meta.CRD, version string) string {
	if v := meta.Version(crd, version); v != nil && v.Subresources != nil && v.Subresources.Scale != nil {
		return v.Subresources.Scale.SpecReplicasPath
	}
	return ".spec.replicas"
}

func isGoneOrTerminating(live metav1.Object) bool {
	return live == nil || live.GetDeletionTimestamp() != nil
}

func hasControllerFinalizer(live metav1.Object) bool { return len(meta.ControllerFinalizers(live)) > 0 }
