package pods

import (
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// ParseStatefulSet returns a StatefulSet. What is malformed is left out.
func ParseStatefulSet(object *unstructured.Unstructured) (set appsv1.StatefulSet) {
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &set) // The dry run reports a malformed one.
	return set
}

// Revision returns the revision of its StatefulSet that a Pod was made from.
func Revision(pod corev1.Pod) string { return pod.Labels[appsv1.ControllerRevisionHashLabelKey] }

// RollingUpdateReaches reports whether a StatefulSet's controller is to replace a Pod when its template is out of date.
// It is not with the strategy OnDelete, below the partition, or beyond the replica count.
func RollingUpdateReaches(set appsv1.StatefulSet, pod corev1.Pod) bool {
	strategy := set.Spec.UpdateStrategy
	isRolling := strategy.Type == "" || strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType
	index, err := strconv.Atoi(strings.TrimPrefix(pod.Name, set.Name+"-"))
	if err != nil || !isRolling {
		return false
	}
	if set.Spec.Ordinals != nil {
		index -= int(set.Spec.Ordinals.Start)
	}
	var partition int32
	if strategy.RollingUpdate != nil {
		partition = ptr.Deref(strategy.RollingUpdate.Partition, 0)
	}
	return index >= int(partition) && index < int(ptr.Deref(set.Spec.Replicas, 1))
}
