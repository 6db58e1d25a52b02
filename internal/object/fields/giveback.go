package fields

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

func theirs(e entry) bool { return !ours(e) && e.Subresource != "status" }

// Sets reports whether Dunnage has applied a field, given by its keys.
func Sets(object metav1.Object, keys ...any) bool {
	return owned(object.GetManagedFields(), applied).Has(fieldpath.MakePathOrDie(keys...))
}

func ofOthers(object *unstructured.Unstructured) *fieldpath.Set {
	others := owned(object.GetManagedFields(), theirs).Leaves()
	if Replicas(object, ".spec.replicas") != nil && !Sets(object, "spec", "replicas") {
		others.Insert(fieldpath.MakePathOrDie("spec", "replicas")) // Scaling a count that nobody owns leaves no owner.
	}
	return others
}

// Contests reports whether body sets a field that is another's in live.
func Contests(body, live *unstructured.Unstructured) (contests bool) {
	// Not a loop over All: that iterator panics if it is left early.
	ofOthers(live).Iterate(func(path fieldpath.Path) { contests = contests || holds(body.Object, path) })
	return contests
}

func holds(node any, path fieldpath.Path) bool {
	if len(path) == 0 {
		return true
	}
	switch node := node.(type) {
	case map[string]any:
		name := path[0].FieldName
		return name != nil && node[*name] != nil && holds(node[*name], path[1:])
	case []any:
		return slices.ContainsFunc(node, func(item any) bool { return isElement(item, path[0]) && holds(item, path[1:]) })
	}
	return false
}

func isElement(item any, element fieldpath.PathElement) bool {
	return hasKey(item, element) || element.Value != nil && item == (*element.Value).Unstructured()
}

// Displaced returns live with the fields that Dunnage has taken from others since
// before as they were then, and with their owners. It returns nil if there are none.
func Displaced(live, before *unstructured.Unstructured) *unstructured.Unstructured {
	now := live.GetManagedFields()
	taken := ofOthers(before).Intersection(owned(now, ours)).Difference(owned(now, theirs))
	if taken.Empty() || live.GetAPIVersion() != before.GetAPIVersion() {
		return nil
	}
	result := overlay(live, before, taken)
	entries := slices.Clone(now)
	for i, e := range entries {
		if ours(e) {
			entries[i] = withSet(e, owned([]entry{e}, ours).Difference(taken))
		}
	}
	for _, e := range before.GetManagedFields() {
		entries = Join(entries, e, owned([]entry{e}, theirs).Intersection(taken))
	}
	result.SetManagedFields(entries)
	return result
}

// Restored returns an adopted object as it was, with what others have written since.
func Restored(live, original *unstructured.Unstructured) *unstructured.Unstructured {
	others := owned(live.GetManagedFields(), theirs).Leaves()
	if live.GetAPIVersion() != original.GetAPIVersion() {
		others = &fieldpath.Set{}
	}
	result := overlay(original, live, others)
	entries := slices.DeleteFunc(original.GetManagedFields(), func(e entry) bool { return e.Subresource == "status" })
	for _, e := range live.GetManagedFields() {
		entries = Join(entries, e, owned([]entry{e}, func(e entry) bool { return !ours(e) }))
	}
	result.SetManagedFields(entries)
	result.SetUID(live.GetUID())
	result.SetResourceVersion(live.GetResourceVersion())
	result.SetGeneration(live.GetGeneration())
	result.SetFinalizers(live.GetFinalizers()) // A controller may have come to need one.
	if status, ok := live.Object["status"]; ok && result.Object["status"] == nil {
		result.Object["status"] = status
	}
	return result
}

// overlay returns a copy of base with some fields as top has them.
func overlay(base, top *unstructured.Unstructured, paths *fieldpath.Set) *unstructured.Unstructured {
	result := base.DeepCopy()
	for path := range paths.All() {
		copyField(result.Object, top.Object, path)
	}
	return result
}

// copyField returns to with one field of from. Where to lacks the list item that holds it, it gets the whole item.
func copyField(to, from any, path fieldpath.Path) any {
	if len(path) == 0 {
		return runtime.DeepCopyJSONValue(from)
	}
	switch from := from.(type) {
	case map[string]any:
		if name := path[0].FieldName; name != nil && from[*name] != nil {
			target, _ := to.(map[string]any)
			if target == nil {
				target = map[string]any{}
			}
			target[*name] = copyField(target[*name], from[*name], path[1:])
			return target
		}
	case []any:
		target, _ := to.([]any)
		matches := func(item any) bool { return isElement(item, path[0]) }
		switch i, j := slices.IndexFunc(from, matches), slices.IndexFunc(target, matches); {
		case i >= 0 && j >= 0:
			target[j] = copyField(target[j], from[i], path[1:])
		case i >= 0:
			return append(target, runtime.DeepCopyJSONValue(from[i]))
		}
	}
	return to
}
