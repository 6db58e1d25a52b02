package fields

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// bookkeeping is what a controller writes to any object that it manages. None of it is a user's data.
func bookkeeping() *fieldpath.Set {
	return fieldpath.NewSet(
		fieldpath.MakePathOrDie("status"),
		fieldpath.MakePathOrDie("metadata", "finalizers"),
		fieldpath.MakePathOrDie("metadata", "ownerReferences"),
	)
}

// Editors returns the field managers other than Dunnage that have written more to an object than its status,
// finalizers and owner references.
func Editors(object metav1.Object) (managers []string) {
	for _, e := range object.GetManagedFields() {
		if !ownedBy([]entry{e}, isTheirs).RecursiveDifference(bookkeeping()).Empty() {
			managers = append(managers, e.Manager)
		}
	}
	return managers
}

// Edited reports whether anyone else may have written to an object that Dunnage has applied.
// It is also true if the managedFields have been cleared, since an edit would then not show.
func Edited(object metav1.Object) bool {
	return len(object.GetManagedFields()) == 0 || len(Editors(object)) > 0
}

// OverwritesOthers reports whether applying body would replace a value that someone else has written to live.
// Labels and annotations do not count, nor does a replica count that was set through /scale.
func OverwritesOthers(body, live *unstructured.Unstructured) (overwrites bool) {
	byOthers := ownedBy(live.GetManagedFields(), func(e entry) bool { return !isOurs(e) && e.Subresource == "" })
	content := byOthers.RecursiveDifference(fieldpath.NewSet(fieldpath.MakePathOrDie("metadata"), fieldpath.MakePathOrDie("status")))
	next := Predict(live, body)
	content.Leaves().Iterate(func(path fieldpath.Path) {
		was := valueAt(live.Object, path)
		if !isEmpty(was) && !reflect.DeepEqual(was, valueAt(next.Object, path)) {
			overwrites = true
		}
	})
	return overwrites
}

// ReplacedKeys returns the keys of a Secret whose values an apply of body would replace or remove.
func ReplacedKeys(body, live *unstructured.Unstructured) (keys []string) {
	was, _ := live.Object["data"].(map[string]any)
	next, _ := Predict(live, body).Object["data"].(map[string]any)
	for key, value := range was {
		if !isEmpty(value) && value != next[key] {
			keys = append(keys, key)
		}
	}
	return keys
}

func isEmpty(value any) bool {
	object, isObject := value.(map[string]any)
	if isObject {
		return len(object) == 0
	}
	return value == nil || value == ""
}

func valueAt(node any, path fieldpath.Path) any {
	for _, element := range path {
		if element.FieldName != nil {
			object, _ := node.(map[string]any)
			node = object[*element.FieldName]
			continue
		}
		list, _ := node.([]any)
		i := slices.IndexFunc(list, func(item any) bool { return isElement(item, element) })
		if i < 0 {
			return nil
		}
		node = list[i]
	}
	return node
}

// CreatedBy reports whether a field manager created a CRD. The creator owns spec.group, which is immutable, and so never loses it.
func CreatedBy(crd metav1.Object, manager string) bool {
	return ownedBy(crd.GetManagedFields(), func(e entry) bool { return e.Manager == manager }).Has(fieldpath.MakePathOrDie("spec", "group"))
}
