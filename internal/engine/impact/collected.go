package impact

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/object/catalog"
)

// Collected returns the indexes of those objects that the garbage collector deletes once
// some others are deleted: those whose owners all go, at once or through further owners.
func Collected(deleted sets.Set[types.UID], objects []catalog.Object) (indexes []int) {
	gone := deleted.Clone()
	dependents := map[types.UID][]int{}
	var queue []int
	for i, object := range objects {
		for _, owner := range object.GetOwnerReferences() {
			dependents[owner.UID] = append(dependents[owner.UID], i)
			queue = append(queue, i)
		}
	}
	ownerStays := func(owner metav1.OwnerReference) bool { return !gone.Has(owner.UID) }
	for ; len(queue) > 0; queue = queue[1:] {
		object := objects[queue[0]]
		if gone.Has(object.GetUID()) || slices.ContainsFunc(object.GetOwnerReferences(), ownerStays) {
			continue
		}
		gone.Insert(object.GetUID())
		indexes = append(indexes, queue[0])
		queue = append(queue, dependents[object.GetUID()]...)
	}
	return indexes
}
