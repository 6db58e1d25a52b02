package meta

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ControllerFinalizers returns those of an object's finalizers that wait for some
// controller other than Kubernetes' own.
func ControllerFinalizers(object metav1.Object) []string {
	return slices.DeleteFunc(slices.Clone(object.GetFinalizers()), func(name string) bool {
		return slices.Contains([]string{
			metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents,
			"kubernetes.io/pvc-protection", "kubernetes.io/pv-protection",
			"batch.kubernetes.io/job-tracking", "customresourcecleanup.apiextensions.k8s.io",
		}, name)
	})
}
