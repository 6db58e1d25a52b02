package fields

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// ManagerID identifies a managedFields entry, in the words that the server uses in a
// conflict. A manager that updates through two versions has two entries.
func ManagerID(e metav1.ManagedFieldsEntry) string {
	name := fmt.Sprintf("%q", e.Manager)
	if e.Subresource != "" {
		name += fmt.Sprintf(" with subresource %q", e.Subresource)
	}
	if e.Operation == metav1.ManagedFieldsOperationUpdate {
		name += " using " + e.APIVersion
	}
	return name
}

// AddToEntry adds fields to the entry that has the same ManagerID as e, or else to a new entry.
// The server would keep only one of two such entries.
func AddToEntry(entries []metav1.ManagedFieldsEntry, e metav1.ManagedFieldsEntry, set *fieldpath.Set) []metav1.ManagedFieldsEntry {
	if set.Empty() {
		return entries
	}
	i := slices.IndexFunc(entries, func(other entry) bool { return ManagerID(other) == ManagerID(e) })
	if i < 0 {
		return append(entries, withSet(e, set))
	}
	entries[i] = withSet(entries[i], set.Union(fieldsOf(entries[i])))
	if entries[i].Time.Before(e.Time) {
		entries[i].Time = e.Time
	}
	return entries
}

func withSet(e entry, set *fieldpath.Set) entry {
	data, _ := set.ToJSON() // The set was parsed from JSON.
	e.FieldsV1 = metav1.NewFieldsV1(string(data))
	return e
}
