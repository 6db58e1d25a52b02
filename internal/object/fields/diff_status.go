package fields

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// DiffWithStatus is Diff, followed by the fields of the status that differ.
func DiffWithStatus(before, after *unstructured.Unstructured) []Change {
	d := differ{uid: before.GetUID(), changes: Diff(before, after)}
	d.compare("status", side{value: before.Object}.field("status"), side{value: after.Object}.field("status"))
	return d.changes
}
