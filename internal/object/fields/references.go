package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// ReturnReferences takes off the entries of a manager that has changed owner references, and gives
// each reference back to whoever had it before. Where that is not known, it goes to whoever made the
// list. An applier is never recorded as that, and takes its reference back with its next apply.
func ReturnReferences(entries []metav1.ManagedFieldsEntry, manager string, before []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	borrower := func(e entry) bool { return e.Manager == manager }
	all := func(entry) bool { return true }
	list := fieldpath.MakePathOrDie("metadata", "ownerReferences")
	taken := owned(entries, borrower)
	taken = taken.Difference(taken.RecursiveDifference(fieldpath.NewSet(list)))
	kept := slices.DeleteFunc(slices.Clone(entries), borrower)
	for _, e := range before {
		kept = Join(kept, e, owned([]entry{e}, all).Intersection(taken))
	}
	if i := slices.IndexFunc(kept, func(e entry) bool { return owned([]entry{e}, all).Has(list) }); i >= 0 && before == nil {
		kept = Join(kept, kept[i], taken)
	}
	return kept
}
