package fields

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"dunnage.dev/dunnage/internal/object/meta"
)

// move gives the fields of some entries to one owner. It reports whether that changes anything.
func move(entries []entry, from func(entry) bool, manager string, operation metav1.ManagedFieldsOperationType) ([]entry, bool) {
	to := func(e entry) bool { return e.Manager == manager && e.Operation == operation }
	joins := func(e entry) bool { return e.Subresource == "" && (from(e) || to(e)) }
	first := slices.IndexFunc(entries, func(e entry) bool { return joins(e) && !to(e) })
	if first < 0 {
		return entries, false
	}
	data, err := owned(entries, joins).ToJSON()
	if err != nil {
		return entries, false
	}
	joined := entries[first]
	joined.Manager, joined.Operation, joined.FieldsV1 = manager, operation, metav1.NewFieldsV1(string(data))
	return append(slices.DeleteFunc(slices.Clone(entries), joins), joined), true
}

// Gather gives Dunnage's apply the fields that it owns through an update, so
// that it can remove them. In an adoption, it gets other installers' fields too.
func Gather(object metav1.Object, adopting bool) ([]metav1.ManagedFieldsEntry, bool) {
	from := func(e entry) bool { return e.Manager == meta.Manager || adopting && meta.IsInstaller(e.Manager) }
	return move(object.GetManagedFields(), from, meta.Manager, metav1.ManagedFieldsOperationApply)
}

// Gathered returns an object as Gather leaves it, sharing all but its metadata with it.
func Gathered(live *unstructured.Unstructured, adopting bool) *unstructured.Unstructured {
	entries, changed := Gather(live, adopting)
	if !changed {
		return live
	}
	gathered := Shallow(live)
	gathered.SetManagedFields(entries)
	return gathered
}

// Shallow returns a copy of an object whose metadata can be set without touching the original.
func Shallow(object *unstructured.Unstructured) *unstructured.Unstructured {
	content := maps.Clone(object.Object)
	if metadata, ok := content["metadata"].(map[string]any); ok {
		content["metadata"] = maps.Clone(metadata)
	}
	return &unstructured.Unstructured{Object: content}
}

// HandOver gives all of Dunnage's fields, those of its claims too, to another installer's apply.
func HandOver(object metav1.Object, manager string) ([]metav1.ManagedFieldsEntry, bool) {
	from := func(e entry) bool { return ours(e) || e.Manager == meta.ClaimManager }
	return move(object.GetManagedFields(), from, manager, metav1.ManagedFieldsOperationApply)
}

// HandBack gives all of Dunnage's fields in a CRD to whoever installed it.
func HandBack(crd metav1.Object) ([]metav1.ManagedFieldsEntry, bool) {
	installer := InstallerOf(crd)
	return move(crd.GetManagedFields(), ours, installer.Manager, installer.Operation)
}

// InstallerOf returns the owner of a CRD's group, which no change takes from whoever
// installed it. Where nobody owns it, kubectl stands in.
func InstallerOf(crd metav1.Object) metav1.ManagedFieldsEntry {
	for _, e := range crd.GetManagedFields() {
		if !ours(e) && owned([]entry{e}, func(entry) bool { return true }).Has(fieldpath.MakePathOrDie("spec", "group")) {
			return e
		}
	}
	return entry{Manager: meta.KubectlManager, Operation: metav1.ManagedFieldsOperationApply}
}

func ours(e entry) bool { return e.Manager == meta.Manager }
