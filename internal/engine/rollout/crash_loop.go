package rollout

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// A container may crash a few times for lack of something that the run has yet to bring up.
// With the kubelet's back-off, these counts take about one minute and five minutes.
const (
	// minRestarts fails a workload if no other step is running that might cure it.
	minRestarts = 3
	// maxRestarts fails it in any case.
	maxRestarts = 5
)

// podsOf returns the selection of a workload's Pods, and reports whether it has a usable selector.
func podsOf(workload *unstructured.Unstructured) (kube.Selection, bool) {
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

func asPod(object *unstructured.Unstructured) (pod corev1.Pod) {
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod) // The server has validated it.
	return pod
}

func containerStatuses(pod corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// crashLoopRestarts returns the highest restart count among a Pod's containers that are in CrashLoopBackOff.
func crashLoopRestarts(pod corev1.Pod) (restarts int32) {
	if pod.DeletionTimestamp != nil {
		return 0
	}
	for _, status := range containerStatuses(pod) {
		if status.State.Waiting != nil && status.State.Waiting.Reason == "CrashLoopBackOff" {
			restarts = max(restarts, status.RestartCount)
		}
	}
	return restarts
}

// watchForCrashLoop calls fail once a Pod of the workload's current template is in a crash loop
// that nothing in the run can still cure. A Job is left to its own backoffLimit.
func (st *step) watchForCrashLoop(ctx context.Context, workload *unstructured.Unstructured, fail context.CancelCauseFunc) {
	selection, hasSelector := podsOf(workload)
	if !hasSelector || workload.GetKind() == "Job" {
		return
	}
	// The first pause spares a workload that turns ready at once the watch of its Pods.
	for kube.Sleep(ctx, 500*time.Millisecond) == nil {
		pods, err := st.awaitCrashLoopingPods(ctx, selection)
		if err != nil {
			return // The timeout still applies.
		}
		var restarts int32
		current := st.currentRevision(ctx, workload)
		for _, pod := range pods {
			if current.includes(pod) {
				restarts = max(restarts, crashLoopRestarts(pod))
			}
		}
		st.mu.Lock()
		st.crashLooping = restarts > 0
		st.mu.Unlock()
		incurable := restarts >= minRestarts && !st.anyRunning(mayCureCrashLoop)
		if incurable || restarts >= maxRestarts {
			fail(errCrashLoop)
		}
	}
}

func (st *step) awaitCrashLoopingPods(ctx context.Context, selection kube.Selection) (pods []corev1.Pod, _ error) {
	err := st.watcher.UntilAll(ctx, selection, func(objects []*unstructured.Unstructured) (bool, error) {
		for _, object := range objects {
			if pod := asPod(object); crashLoopRestarts(pod) >= minRestarts {
				pods = append(pods, pod)
			}
		}
		return len(pods) > 0, nil
	})
	return pods, err
}

// mayCureCrashLoop reports whether a running step may yet bring up what a crashing container lacks.
func mayCureCrashLoop(st *step) bool { return !st.awaitsKind() && !st.crashLooping }

// revisionLabel is the label that the Pods of a workload's current template have.
// The value is empty while it is not known. The key is empty for a workload all of whose Pods are current.
type revisionLabel struct{ key, value string }

func (l revisionLabel) includes(pod corev1.Pod) bool {
	if l.key == "" {
		return true
	}
	return l.value != "" && pod.Labels[l.key] == l.value
}

func (st *step) currentRevision(ctx context.Context, workload *unstructured.Unstructured) revisionLabel {
	switch workload.GetKind() {
	case "DaemonSet":
		return revisionLabel{"pod-template-generation", workload.GetAnnotations()[appsv1.DeprecatedTemplateGeneration]}
	case "StatefulSet":
		return revisionLabel{appsv1.ControllerRevisionHashLabelKey, st.statefulSetRevision(ctx, workload)}
	case "Deployment":
		return revisionLabel{appsv1.DefaultDeploymentUniqueLabelKey, st.podTemplateHash(ctx, workload)}
	}
	return revisionLabel{}
}

// statefulSetRevision returns the revision that a StatefulSet is rolling out, or "" while that is not known.
func (st *step) statefulSetRevision(ctx context.Context, workload metav1.Object) string {
	set, err := st.cluster.Core.AppsV1().StatefulSets(workload.GetNamespace()).Get(ctx, workload.GetName(), metav1.GetOptions{})
	if err != nil || set.Status.ObservedGeneration < set.Generation {
		return ""
	}
	return set.Status.UpdateRevision
}

// podTemplateHash returns the hash of a Deployment's current ReplicaSet, or "" while that is not known.
func (st *step) podTemplateHash(ctx context.Context, workload metav1.Object) (hash string) {
	const revision = "deployment.kubernetes.io/revision"
	deployment, err := st.cluster.Core.AppsV1().Deployments(workload.GetNamespace()).Get(ctx, workload.GetName(), metav1.GetOptions{})
	if err != nil || deployment.Status.ObservedGeneration < deployment.Generation {
		return ""
	}
	replicaSets := kube.Selection{
		Resource:  appsv1.SchemeGroupVersion.WithResource("replicasets"),
		Namespace: deployment.Namespace,
		Labels:    metav1.FormatLabelSelector(deployment.Spec.Selector),
	}
	_ = st.cluster.ListMetadata(ctx, replicaSets, func(set *metav1.PartialObjectMetadata) error { // A failure leaves the hash unknown.
		if metav1.IsControlledBy(set, deployment) && set.Annotations[revision] == deployment.Annotations[revision] {
			hash = set.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
		}
		return nil
	})
	return hash
}
