package backup

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Portable returns an object without what tied it to its cluster, such as its owner references,
// whose UIDs would have it garbage collected. Outside its metadata, it shares memory with the original.
func Portable(saved *unstructured.Unstructured) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: maps.Clone(saved.Object)}
	delete(object.Object, "metadata")
	object.SetNamespace(saved.GetNamespace())
	object.SetName(saved.GetName())
	object.SetGenerateName(saved.GetGenerateName())
	object.SetLabels(saved.GetLabels())
	object.SetAnnotations(saved.GetAnnotations())
	// These two finalizers belong to a deletion that was under way.
	object.SetFinalizers(slices.DeleteFunc(saved.GetFinalizers(), func(f string) bool {
		return f == metav1.FinalizerOrphanDependents || f == metav1.FinalizerDeleteDependents
	}))
	return object
}
