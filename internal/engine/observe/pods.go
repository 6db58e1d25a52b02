package observe

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/pods"
	"dunnage.dev/dunnage/plan"
)

// PodSelection returns the selection of a workload's Pods, and reports whether it has a usable selector.
func PodSelection(workload *unstructured.Unstructured) (kube.Selection, bool) {
	selection := kube.Selection{Resource: meta.Core("pods"), Namespace: workload.GetNamespace()}
	if workload.GetKind() == "Pod" {
		selection.Fields = "metadata.name=" + workload.GetName()
		return selection, true
	}
	content, _, _ := unstructured.NestedMap(workload.Object, "spec", "selector")
	var selector metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, &selector) != nil {
		return selection, false
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil || parsed.Empty() {
		return selection, false
	}
	selection.Labels = parsed.String()
	return selection, true
}

// Pods returns a workload's Pods, as far as they can be read: a user may manage workloads with no permission to list Pods.
func Pods(ctx context.Context, c *kube.Cluster, workload *unstructured.Unstructured) (found []corev1.Pod) {
	selection, hasSelector := PodSelection(workload)
	if !hasSelector {
		return nil
	}
	_ = c.List(ctx, selection, func(object *unstructured.Unstructured) error {
		if pods.BelongsTo(object, workload) {
			found = append(found, pods.Parse(object))
		}
		return nil
	})
	return found
}

// readPods reads the Pods of the workloads that needsPods picks. A release that is well costs no request here.
func (r *reader) readPods(ctx context.Context) {
	var workloads []*reading
	for _, item := range r.items {
		if item.Live != nil && meta.IsWorkload(item.Ref) && r.needsPods(item) {
			workloads = append(workloads, item)
		}
	}
	concurrently(workloads, func(item *reading) { item.Pods = Pods(ctx, r.c, item.Live) })
}

func isNotReady(item *reading) bool { return health.Of(item.Live, false).Health != plan.Ready }

// mayHaveStuckPod reports whether an item is a StatefulSet with a Pod that is not ready, or with a rollout that has not finished.
func (r *reader) mayHaveStuckPod(item *reading) bool {
	if !meta.IsStatefulSet(item.Ref) || r.desired.Uninstalls {
		return false
	}
	status := pods.ParseStatefulSet(item.Live).Status
	return status.ReadyReplicas < status.Replicas || status.CurrentRevision != status.UpdateRevision
}
