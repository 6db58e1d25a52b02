package fields

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"dunnage.dev/dunnage/internal/object/meta"
)

// Dropped is a field that has left the bundle, and that an apply would not remove because other field managers own it.
type Dropped struct {
	path fieldpath.Path
	// Managers are those field managers.
	Managers []string
	// Reclaimable is set if the field still has the bundle's value, and no other manager has declared it with an apply.
	// An operator that has only respelled the value is the usual cause.
	Reclaimable bool
}

// Field names the field.
func (d Dropped) Field() string { return describe(d.path) }

// FindDropped returns the fields that an earlier form of an object has, that body lacks, and that other managers own in live.
// It leaves out those that a bundle is expected to hand over: the replica count, and the fields of OmitUnowned.
func FindDropped(body, live, earlier *unstructured.Unstructured) (dropped []Dropped) {
	managers := slices.DeleteFunc(live.GetManagedFields(), func(e entry) bool { return isOurs(e) || e.Subresource != "" })
	theirs := ownedBy(managers, isTheirs).RecursiveDifference(bookkeeping()).Difference(fieldpath.NewSet(pathOf("spec.replicas")))
	if theirs.Empty() {
		return nil
	}
	earlier = withoutHandedOver(earlier, body, live)
	roots := &fieldpath.Set{}
	for path := range theirs.Leaves().All() {
		root := droppedRoot(body, path)
		if root != nil && contains(earlier.Object, path) && !goesWithItem(path, len(root), theirs) {
			roots.Insert(root)
		}
	}
	for root := range roots.All() {
		field := Dropped{path: root.Copy(), Reclaimable: true}
		for path := range within(theirs, root).Leaves().All() {
			given := valueAt(earlier.Object, path)
			if given == nil || !isRewriteOf(valueAt(live.Object, path), given) {
				field.Reclaimable = false
			}
		}
		for _, e := range managers {
			if !within(fieldsOf(e), root).Empty() {
				field.Managers = append(field.Managers, e.Manager)
				field.Reclaimable = field.Reclaimable && e.Operation == metav1.ManagedFieldsOperationUpdate
			}
		}
		dropped = append(dropped, field)
	}
	return dropped
}

// withoutHandedOver returns an earlier form without the fields that it leaves to other managers, or that body asks to ignore.
func withoutHandedOver(earlier, body, live *unstructured.Unstructured) *unstructured.Unstructured {
	earlier = OmitUnowned(earlier, live, true)
	ignored := body.GetAnnotations()[meta.IgnoreKey]
	if ignored == "" {
		return earlier
	}
	earlier = ShallowCopy(earlier)
	earlier.SetAnnotations(meta.Merged(earlier.GetAnnotations(), map[string]string{meta.IgnoreKey: ignored}))
	return OmitUnowned(earlier, live, true)
}

// droppedRoot returns the outermost field on a path that body lacks, or nil if it lacks none.
// The maps that everyone shares, such as data or the annotations, are judged key by key.
func droppedRoot(body *unstructured.Unstructured, path fieldpath.Path) fieldpath.Path {
	shortest := 2
	if isBelow(path, pathOf("metadata")) {
		shortest = 3
	}
	for length := shortest; length <= len(path); length++ {
		if !contains(body.Object, path[:length]) {
			return path[:length].Copy()
		}
	}
	return nil
}

// goesWithItem reports whether a field is in a list item that has left the bundle, and that no other manager has added itself.
// An apply removes such an item whole, whoever has set fields in it.
func goesWithItem(path fieldpath.Path, rootLength int, theirs *fieldpath.Set) bool {
	for length := rootLength; length <= len(path); length++ {
		if path[length-1].FieldName == nil && !theirs.Has(path[:length]) {
			return true
		}
	}
	return false
}

// Reclaim returns the managedFields of live, with Dunnage as the only manager of some dropped fields, so that its next
// apply removes them. It leaves out a field whose value is no longer as in planned, and reports whether anything has changed.
func Reclaim(live, planned *unstructured.Unstructured, dropped []Dropped) (entries []metav1.ManagedFieldsEntry, changed bool) {
	roots, taken := &fieldpath.Set{}, &fieldpath.Set{}
	for _, field := range dropped {
		if reflect.DeepEqual(valueAt(live.Object, field.path), valueAt(planned.Object, field.path)) {
			roots.Insert(field.path)
		}
	}
	for _, e := range live.GetManagedFields() {
		if isOurs(e) || e.Operation != metav1.ManagedFieldsOperationUpdate {
			entries = append(entries, e)
			continue
		}
		rest := fieldsOf(e).RecursiveDifference(roots)
		taken = taken.Union(fieldsOf(e).Difference(rest))
		entries = AddToEntry(entries, e, rest)
	}
	ours := entry{
		Manager: meta.Manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.GetAPIVersion(), FieldsType: "FieldsV1",
	}
	return AddToEntry(entries, ours, taken), !taken.Empty()
}
