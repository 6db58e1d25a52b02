package rollout

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
)

// runHook creates one form of a hook and, if it is a Job or a Pod, waits for its end.
func (st *step) runHook(ctx context.Context, item *tracked, form *model.DesiredObject) error {
	// A pre-delete hook often deletes the chart's custom resources itself, and with them the dependents that the plan keeps.
	if err := st.callGate(ctx, func() error { return st.gate.KeepPlanned(ctx) }); err != nil {
		return err
	}
	item.Version = form.GroupVersionKind().Version
	live := item.lastSeen()
	// A hook that contains data, such as a PVC, is updated in place. Any other is created anew.
	inPlace := live != nil && meta.ContainsData(item.Ref)
	if live != nil && !inPlace {
		if err := st.deleteToRecreate(ctx, item, live); err != nil {
			return err
		}
	}
	var err error
	if inPlace {
		err = st.sendApply(ctx, item, form.Unstructured, applyOptions{uid: live.GetUID()})
	} else {
		item.Result = model.Result{Touched: item.Result.Touched, Registered: item.Result.Registered}
		err = st.create(ctx, item, form.Unstructured)
	}
	item.Result.Done = err == nil
	created := item.Result.Object
	if err != nil || created == nil {
		return err
	}
	if item.RunsOnce() {
		err = st.awaitHealth(ctx, item, created, health.Completion)
		if st.ReadHookLogs {
			st.readHookLogs(ctx, created)
		}
	}
	if !meta.ContainsData(item.Ref) {
		// Only now does the hook have all its dependents, so the gate's search for them must come after this.
		st.gate.Admit(item.HookTarget(created))
	}
	return err
}

// deleteHooksAfterFailure follows the delete policies of the hooks that ran in a walk that failed.
func (w *walk) deleteHooksAfterFailure(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, w.grace())
	defer cancel()
	for _, st := range w.steps {
		job, runsHook := st.Job.(model.RunHook)
		if !runsHook || !st.started {
			continue
		}
		hook := w.objectOf(job.Item)
		if hook.Result.Object == nil || hook.Result.Gone || meta.ContainsData(hook.Ref) {
			continue
		}
		shouldDelete := job.Form.Hook.DeleteOnFailure
		if st.finished() {
			shouldDelete = job.Form.Hook.DeleteOnSuccess
		}
		if shouldDelete {
			// A hook that cannot be deleted stays in the record, and a later run deletes it.
			err := st.deleteByUID(ctx, hook, hook.Resource(), hook.Result.Object.GetUID(), metav1.DeletePropagationBackground)
			hook.Result.Gone = err == nil
		}
	}
}
