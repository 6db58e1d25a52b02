package rollout

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// repair brings back the objects that were deleted or changed while the pre hooks ran, and waits until those are ready.
func (st *step) repair(ctx context.Context, job model.Repair) error {
	// A custom resource may need its CRD and its webhook back first.
	for _, custom := range []bool{false, true} {
		items := slices.DeleteFunc(slices.Clone(job.Items), func(item *model.Item) bool { return meta.IsCustomResource(item.Ref) != custom })
		if err := kube.ForEach(ctx, items, func(item *model.Item) error { return st.repairObject(ctx, st.objectOf(item)) }); err != nil {
			return err
		}
	}
	st.freeSlot()
	for _, wait := range job.Waits {
		item := st.objectOf(wait.Item)
		if item.Result.Object == nil {
			continue
		}
		item.Live = item.Result.Object
		if err := st.awaitReady(ctx, wait); err != nil {
			return err
		}
	}
	return nil
}

func (st *step) repairObject(ctx context.Context, item *tracked) error {
	live, err := st.get(ctx, item)
	if err != nil {
		return err
	}
	if live != nil && live.GetDeletionTimestamp() != nil {
		if err := st.awaitGone(ctx, st.watchTargetOf(item), live.GetUID()); err != nil {
			return err
		}
		live = nil
	}
	warn := func(summary string) { st.note(item.Finding(plan.Warning, code.HookChanged, summary, "")) }
	switch {
	case live == nil:
		warn("was deleted while the hooks ran, and is created again")
		return st.createAgain(ctx, item)
	case meta.IsCRD(item.Ref), !changedSincePlan(item, live):
		// A CRD changes only through the steps that protect its custom resources, which the next run plans.
		return nil
	case !item.OwnedBy(st.Release, live):
		warn("was replaced while the hooks ran by an object that is not the release's, which stays")
		return nil
	}
	if err := st.applyOver(ctx, item, item.BodyAfterHooks(live), live, live.GetUID()); err != nil {
		return err
	}
	if len(fields.Diff(live, item.Result.Object)) > 0 {
		warn("was changed while the hooks ran, and the bundle's fields are taken back")
	}
	return nil
}

func (st *step) createAgain(ctx context.Context, item *tracked) error {
	if meta.IsCRD(item.Ref) {
		return st.createCRD(ctx, item, item.Desired.Unstructured)
	}
	return st.create(ctx, item, item.Desired.Unstructured)
}

// changedSincePlan reports whether someone has replaced an object, taken one of the release's fields, or scaled it.
func changedSincePlan(item *tracked, live *unstructured.Unstructured) bool {
	if live.GetUID() != item.Meta.GetUID() || fields.Hash(live, false) != fields.Hash(item.Meta, false) {
		return true
	}
	// A count that an autoscaler had set is none of the release's fields.
	return item.Live != nil && item.KeepsScale(item.Live) && !item.KeepsScale(live)
}

// resumeAfterHooks gives an update the bundle's replica count back, if the plan
// has left that count to an autoscaler and a hook has scaled the object to zero since.
func (st *step) resumeAfterHooks(ctx context.Context, item *tracked) error {
	leavesCount := item.Replicas != nil && item.Live != nil && fields.Replicas(item.Body, ".spec.replicas") == nil
	if !leavesCount || !item.KeepsScale(item.Live) || !st.ranProgram() {
		return nil
	}
	live, err := st.getSame(ctx, item, item.Meta.GetUID())
	if live != nil && !item.KeepsScale(live) {
		item.Body = item.BodyAfterHooks(live)
	}
	return err
}

// ranProgram reports whether a hook's Job or Pod has run in this walk.
func (w *walk) ranProgram() bool {
	for _, st := range w.steps {
		if job, isHook := st.Job.(model.RunHook); isHook && job.Item.RunsOnce() && st.finished() {
			return true
		}
	}
	return false
}
