// Package pods reads a workload's Pods: which they are, and why one is not ready. A workload's own status only counts them.
package pods

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Parse returns a Pod that the API server has sent.
func Parse(object *unstructured.Unstructured) (pod corev1.Pod) {
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod) // The server has validated it.
	return pod
}

// BelongsTo reports whether a Pod that a workload selects is also its own. A chart's Job often has its Deployment's labels.
func BelongsTo(pod metav1.Object, workload *unstructured.Unstructured) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case workload.GetKind() == "Pod":
		return pod.GetUID() == workload.GetUID()
	case owner == nil:
		return false
	case workload.GetKind() == "Deployment":
		// A Deployment names each ReplicaSet after itself and the hash of the template. It cuts a very long name short.
		name := strings.TrimSuffix(owner.Name, "-"+pod.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey])
		isCutShort := len(owner.Name) >= validation.DNS1123SubdomainMaxLength && strings.HasPrefix(workload.GetName(), name)
		isNamedAfterIt := name == workload.GetName() || isCutShort
		return owner.Kind == "ReplicaSet" && isNamedAfterIt
	}
	return owner.UID == workload.GetUID()
}

// Containers returns the statuses of a Pod's init containers, and then of its other containers.
func Containers(pod corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// IsUnready reports whether a Pod should be ready and is not.
func IsUnready(pod corev1.Pod) bool {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	return !ready && pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded
}

// HasRestarted reports whether one of a Pod's containers has been restarted.
func HasRestarted(pod corev1.Pod) bool {
	return slices.ContainsFunc(Containers(pod), func(container corev1.ContainerStatus) bool { return container.RestartCount > 0 })
}

// IsCrashLooping reports whether the kubelet is waiting to restart a container that has crashed.
func IsCrashLooping(container corev1.ContainerStatus) bool {
	return container.State.Waiting != nil && container.State.Waiting.Reason == "CrashLoopBackOff"
}
