package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// RestoreReferenceManagers removes the entries of a field manager that has changed owner references, and gives each reference
// to the manager that owned it in before. If before is nil, the references go to the manager that created the list. A manager
// that uses server-side apply is never recorded as the creator of the list, and takes its reference back with its next apply.
func RestoreReferenceManagers(
	entries []metav1.ManagedFieldsEntry, manager string, before []metav1.ManagedFieldsEntry,
) []metav1.ManagedFieldsEntry {
	isOfManager := func(e entry) bool { return e.Manager == manager }
	list := fieldpath.MakePathOrDie("metadata", "ownerReferences")
	taken := ownedBy(entries, isOfManager)
	taken = taken.Difference(taken.RecursiveDifference(fieldpath.NewSet(list)))
	kept := slices.DeleteFunc(slices.Clone(entries), isOfManager)
	for _, e := range before {
		kept = AddToEntry(kept, e, fieldsOf(e).Intersection(taken))
	}
	creator := slices.IndexFunc(kept, func(e entry) bool { return fieldsOf(e).Has(list) })
	if creator >= 0 && before == nil {
		kept = AddToEntry(kept, kept[creator], taken)
	}
	return kept
}
