package planner

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/pods"
	"dunnage.dev/dunnage/plan"
)

// stuckPods returns the Pods that would keep a StatefulSet from rolling out. Its controller replaces no Pod while one is not
// ready, not even a Pod whose template is the cause. So neither a rollback nor a corrected upgrade arrives until that Pod is deleted.
func stuckPods(d *model.Decisions, item *model.Item) (stuck []impact.Target) {
	if len(item.Pods) == 0 || !meta.IsStatefulSet(item.Ref) {
		return nil
	}
	form := statefulSetAfterRun(item)
	if form == nil {
		return nil
	}
	live, after := pods.ParseStatefulSet(item.Live), pods.ParseStatefulSet(form)
	if after.Spec.Replicas == nil {
		after.Spec.Replicas = live.Spec.Replicas
	}
	changesTemplate := item.Action.Writes() && slices.ContainsFunc(item.Changes, func(c fields.Change) bool {
		return strings.HasPrefix(c.Field, "spec.template")
	})
	for _, pod := range item.Pods {
		outdated := changesTemplate || pods.Revision(pod) != live.Status.UpdateRevision
		if !outdated || pod.DeletionTimestamp != nil || !pods.RollingUpdateReaches(after, pod) {
			continue
		}
		// A crashing container with no readiness probe is ready now and then. The step looks again before it deletes the Pod.
		mayCrashAgain := changesTemplate && pods.HasRestarted(pod) && pods.Revision(pod) != live.Status.CurrentRevision
		if isBroken(d, live, pod) || mayCrashAgain {
			// The controller would delete this very Pod in its turn, so nothing goes with it that the update would not take anyway.
			object := impact.ObjectOf(d.Catalog.Kinds[schema.GroupKind{Kind: "Pod"}], &pod)
			stuck = append(stuck, impact.Target{Object: object, Action: impact.DeleteAlone, Backup: impact.Never})
		}
	}
	return stuck
}

// statefulSetAfterRun returns a StatefulSet as the run leaves it, or nil if it is deleted or is not the run's to change.
func statefulSetAfterRun(item *model.Item) *unstructured.Unstructured {
	switch {
	case item.Action == plan.Restore:
		return fields.UndoAdoption(item.Live, item.Original)
	case item.Desired == nil, item.IsHook(), item.Action == plan.Create:
		return nil
	case item.Action == plan.None:
		return item.Live
	case item.Action == plan.Recreate && !item.KeepsDependents:
		return nil
	}
	return fields.Predict(item.Live, item.Body)
}

// isBroken tells a Pod that will not turn ready from one that may only be slow, such as a database that replays its log.
// A Pod of a template that has worked is broken only if Kubernetes gives a reason, such as CrashLoopBackOff.
func isBroken(d *model.Decisions, set appsv1.StatefulSet, pod corev1.Pod) bool {
	if !pods.IsUnready(pod) {
		return false
	}
	rolloutUnfinished := pods.Revision(pod) != set.Status.CurrentRevision
	// A new StatefulSet calls its first template the current one, whether or not that has ever worked.
	neverInstalled := d.Record != nil && !d.Record.Installed()
	return rolloutUnfinished || neverInstalled || pods.TroubleOf(pod).Reason != ""
}

// stuckPodsAfterStatefulSet deletes each stuck Pod once its StatefulSet has the template that the next Pod is to be made from.
func stuckPodsAfterStatefulSet(o *orderer) {
	for _, item := range o.Items {
		for _, pod := range stuckPods(o.Decisions, item) {
			note := "only if it is still out of date and not ready, since its StatefulSet would then never replace it"
			step := plan.Step{ID: stepID("replace", pod.Ref()), Action: plan.Delete, Ref: pod.Ref(), Notes: []string{note}}
			id := o.add(step, model.DeleteStuckPod{StatefulSet: item, Pod: pod.Object})
			o.Hard(id, o.written(item.Ref), "its StatefulSet")
			o.Hard(id, stepID("remove", item.Ref), "its StatefulSet is restored")
			o.Hard(stepID("ready", item.Ref), id, "its stuck Pod is deleted")
		}
	}
}
