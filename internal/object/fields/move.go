package fields

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"dunnage.dev/dunnage/internal/object/meta"
)

// move gives the fields of the entries that from selects to one field manager and operation. Entries of
// subresources stay as they are. It reports whether anything has changed.
func move(entries []entry, from func(entry) bool, manager string, operation metav1.ManagedFieldsOperationType) ([]entry, bool) {
	isTarget := func(e entry) bool { return e.Manager == manager && e.Operation == operation }
	joins := func(e entry) bool {
		if e.Subresource != "" {
			return false
		}
		return from(e) || isTarget(e)
	}
	first := slices.IndexFunc(entries, func(e entry) bool { return joins(e) && !isTarget(e) })
	if first < 0 {
		return entries, false
	}
	data, err := ownedBy(entries, joins).ToJSON()
	if err != nil {
		return entries, false
	}
	joined := entries[first]
	joined.Manager, joined.Operation, joined.FieldsV1 = manager, operation, metav1.NewFieldsV1(string(data))
	return append(slices.DeleteFunc(slices.Clone(entries), joins), joined), true
}

// UpgradeManagedFields moves the fields that Dunnage owns through an Update to its Apply entry, so that a later apply can remove them.
// In an adoption it moves the fields of other installers too. It reports whether anything has changed.
func UpgradeManagedFields(object metav1.Object, adopting bool) ([]metav1.ManagedFieldsEntry, bool) {
	from := func(e entry) bool {
		adopted := adopting && meta.IsInstaller(e.Manager)
		return isOurs(e) || adopted
	}
	return move(object.GetManagedFields(), from, meta.Manager, metav1.ManagedFieldsOperationApply)
}

// WithUpgradedManagedFields returns an object as UpgradeManagedFields leaves it, sharing all but its metadata with it.
func WithUpgradedManagedFields(live *unstructured.Unstructured, adopting bool) *unstructured.Unstructured {
	entries, changed := UpgradeManagedFields(live, adopting)
	if !changed {
		return live
	}
	upgraded := ShallowCopy(live)
	upgraded.SetManagedFields(entries)
	return upgraded
}

// ShallowCopy returns a copy of an object whose metadata can be set without touching the original.
func ShallowCopy(object *unstructured.Unstructured) *unstructured.Unstructured {
	content := maps.Clone(object.Object)
	if metadata, ok := content["metadata"].(map[string]any); ok {
		content["metadata"] = maps.Clone(metadata)
	}
	return &unstructured.Unstructured{Object: content}
}

// TransferTo gives all of Dunnage's fields, including a release's claim on a CRD, to another installer's Apply entry.
func TransferTo(object metav1.Object, manager string) ([]metav1.ManagedFieldsEntry, bool) {
	from := func(e entry) bool { return isOurs(e) || e.Manager == meta.ClaimManager }
	return move(object.GetManagedFields(), from, manager, metav1.ManagedFieldsOperationApply)
}

// TransferToInstaller gives all of Dunnage's fields in a CRD to the field manager that installed the CRD.
func TransferToInstaller(crd metav1.Object) ([]metav1.ManagedFieldsEntry, bool) {
	installer := InstallerOf(crd)
	return move(crd.GetManagedFields(), isOurs, installer.Manager, installer.Operation)
}

// InstallerOf returns the entry of the field manager that installed a CRD. That manager owns spec.group, which is
// immutable, so no later write takes the field from it. If no other manager owns the field, it returns an entry for kubectl apply.
func InstallerOf(crd metav1.Object) metav1.ManagedFieldsEntry {
	for _, e := range crd.GetManagedFields() {
		if !isOurs(e) && fieldsOf(e).Has(fieldpath.MakePathOrDie("spec", "group")) {
			return e
		}
	}
	return entry{Manager: meta.KubectlManager, Operation: metav1.ManagedFieldsOperationApply}
}
