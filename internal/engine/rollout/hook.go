package rollout

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
)

// runHook creates a hook anew and, if it is a Job or a Pod, waits for its end.
func (st *step) runHook(ctx context.Context, item *tracked, want *model.DesiredObject) (err error) {
	// A pre-delete hook often deletes the chart's custom resources itself.
	if err := st.throughGate(ctx, func() error { return st.gate.KeepPlanned(ctx) }); err != nil {
		return err
	}
	item.Version = want.GroupVersionKind().Version
	switch live := current(item); {
	case live != nil && meta.HoldsData(item.Ref):
		err = st.send(ctx, item, want.Unstructured, live.GetUID(), "")
	case live != nil:
		if err = st.remove(ctx, item, live); err != nil {
			return err
		}
		fallthrough
	default:
		item.Result = model.Result{Touched: item.Result.Touched, Registered: item.Result.Registered}
		err = st.create(ctx, item, want.Unstructured)
	}
	if item.Result.Done = err == nil; err != nil || item.Result.Object == nil {
		return err
	}
	created := item.Result.Object
	if item.RunsOnce() {
		err = st.awaitHealth(ctx, item, created, health.Completion)
	}
	if !meta.HoldsData(item.Ref) {
		st.gate.Admit(item.HookTarget(created)) // Only now does it own all that it is going to.
	}
	return err
}

// clearHooks follows the delete policies of the hooks that ran in a walk that failed.
func (w *walk) clearHooks(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, w.patience())
	defer cancel()
	for _, st := range w.steps {
		job, ok := st.Job.(model.RunHook)
		if !ok || !st.started {
			continue
		}
		hook := w.objectOf(job.Item)
		if hook.Result.Object == nil || hook.Result.Gone || meta.HoldsData(hook.Ref) {
			continue
		}
		if policy := job.Form.Hook; st.finished() && policy.DeleteOnSuccess || !st.finished() && policy.DeleteOnFailure {
			// One that cannot be deleted stays in the record, and goes with a later run.
			hook.Result.Gone = st.sendDelete(ctx, hook, hook.Resource(), hook.Result.Object.GetUID(), metav1.DeletePropagationBackground) == nil
		}
	}
}
