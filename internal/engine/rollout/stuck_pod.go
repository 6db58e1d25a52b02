package rollout

import (
	"cmp"
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/pods"
	"dunnage.dev/dunnage/plan"
)

// deleteStuckPod deletes a Pod that its StatefulSet waits for and will not replace. A Pod that has turned ready since the plan
// stays, and the precondition on its resourceVersion covers the last moment. The deletion is never forced.
func (st *step) deleteStuckPod(ctx context.Context, job model.DeleteStuckPod) error {
	set, err := st.awaitObserved(ctx, job.StatefulSet)
	if err != nil {
		return err
	}
	resource := meta.Core("pods")
	err = kube.RetryOnConflict(ctx, func() error {
		live, err := fetch(ctx, st, func() (*unstructured.Unstructured, error) {
			return st.cluster.Get(ctx, resource, job.Pod.Namespace, job.Pod.Name)
		})
		if live == nil || live.GetUID() != job.Pod.UID || live.GetDeletionTimestamp() != nil {
			return err // The controller has got there first.
		}
		pod := pods.Parse(live)
		isStuck := pods.IsUnready(pod) && pods.Revision(pod) != set.Status.UpdateRevision && pods.RollingUpdateReaches(set, pod)
		if !isStuck {
			st.kept = true
			return nil
		}
		clearance, err := st.clearAsRead(ctx, live)
		if err != nil {
			return err
		}
		return st.sendDelete(ctx, nil, clearance, resource, metav1.DeletePropagationBackground)
	})
	refused := kube.Inadmissible(err) || kube.ForbiddenByRBAC(err)
	if refused && st.MustFinish {
		st.kept = true
		st.note(plan.Finding{
			Severity: plan.Warning, Code: code.Forbidden, Ref: st.Ref,
			Summary: "keeps its StatefulSet from rolling back, and cannot be deleted: " + err.Error(), Hint: "Delete the Pod",
		})
		return nil
	}
	return err
}

// awaitObserved returns a StatefulSet once its controller has seen its spec. A Pod deleted before then could return with the old template.
func (st *step) awaitObserved(ctx context.Context, item *model.Item) (set appsv1.StatefulSet, _ error) {
	st.freeSlot()
	err := kube.Backoff{First: 50 * time.Millisecond, Max: time.Second}.Poll(ctx, func() (bool, error) {
		live, err := fetch(ctx, st, func() (*unstructured.Unstructured, error) {
			return st.cluster.Get(ctx, item.Resource(), item.Ref.Namespace, item.Ref.Name)
		})
		if live == nil {
			return true, cmp.Or(err, errors.New("its StatefulSet was deleted while this run was under way"))
		}
		set = pods.ParseStatefulSet(live)
		if set.Status.ObservedGeneration < set.Generation {
			st.reportWaiting("the controller of its StatefulSet has not seen the change yet", "unobserved")
			return false, nil
		}
		return true, nil
	})
	return set, err
}
