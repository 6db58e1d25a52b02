package fields

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

func ownedByOthers(object *unstructured.Unstructured) *fieldpath.Set {
	others := ownedBy(object.GetManagedFields(), isTheirs).Leaves()
	if Replicas(object, ".spec.replicas") != nil && !AppliedField(object, "spec", "replicas") {
		others.Insert(fieldpath.MakePathOrDie("spec", "replicas")) // If no manager owned the count, a write to /scale records none either.
	}
	return others
}

// SetsFieldsOfOthers reports whether body sets a field that another field manager owns in live.
func SetsFieldsOfOthers(body, live *unstructured.Unstructured) (contests bool) {
	// This uses Iterate, because the iterator of All panics if a loop leaves it early.
	ownedByOthers(live).Iterate(func(path fieldpath.Path) { contests = contests || contains(body.Object, path) })
	return contests
}

func contains(node any, path fieldpath.Path) bool {
	if len(path) == 0 {
		return true
	}
	switch node := node.(type) {
	case map[string]any:
		name := path[0].FieldName
		return name != nil && node[*name] != nil && contains(node[*name], path[1:])
	case []any:
		return slices.ContainsFunc(node, func(item any) bool { return isElement(item, path[0]) && contains(item, path[1:]) })
	}
	return false
}

// isElement reports whether a path element selects a list item, by its key or, in a set, by its value.
func isElement(item any, element fieldpath.PathElement) bool {
	hasValue := element.Value != nil && item == (*element.Value).Unstructured()
	return hasKey(item, element) || hasValue
}

// UndoTakeover finds the fields that other field managers owned in before, and that only Dunnage owns in live.
// It returns live with the earlier values and managers of those fields, or nil if there are none.
func UndoTakeover(live, before *unstructured.Unstructured) *unstructured.Unstructured {
	now := live.GetManagedFields()
	taken := ownedByOthers(before).Intersection(ownedBy(now, isOurs)).Difference(ownedBy(now, isTheirs))
	if taken.Empty() || live.GetAPIVersion() != before.GetAPIVersion() {
		return nil
	}
	result := overlay(live, before, taken)
	entries := slices.Clone(now)
	for i, e := range entries {
		if isOurs(e) {
			entries[i] = withSet(e, ownedBy([]entry{e}, isOurs).Difference(taken))
		}
	}
	for _, e := range before.GetManagedFields() {
		entries = AddToEntry(entries, e, ownedBy([]entry{e}, isTheirs).Intersection(taken))
	}
	result.SetManagedFields(entries)
	return result
}

// UndoAdoption returns an object as it was before its adoption, with what other field managers have written since.
func UndoAdoption(live, original *unstructured.Unstructured) *unstructured.Unstructured {
	others := ownedBy(live.GetManagedFields(), isTheirs).Leaves()
	if live.GetAPIVersion() != original.GetAPIVersion() {
		others = &fieldpath.Set{}
	}
	result := overlay(original, live, others)
	entries := slices.DeleteFunc(original.GetManagedFields(), func(e entry) bool { return e.Subresource == "status" })
	for _, e := range live.GetManagedFields() {
		entries = AddToEntry(entries, e, ownedBy([]entry{e}, func(e entry) bool { return !isOurs(e) }))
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

// copyField copies the field at a path from one tree into another, and returns the latter.
// If that lacks the list item that contains the field, it gets the whole item.
func copyField(to, from any, path fieldpath.Path) any {
	if len(path) == 0 {
		return runtime.DeepCopyJSONValue(from)
	}
	switch from := from.(type) {
	case map[string]any:
		name := path[0].FieldName
		if name != nil && from[*name] != nil {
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
		i, j := slices.IndexFunc(from, matches), slices.IndexFunc(target, matches)
		switch {
		case i >= 0 && j >= 0:
			target[j] = copyField(target[j], from[i], path[1:])
		case i >= 0:
			return append(target, runtime.DeepCopyJSONValue(from[i]))
		}
	}
	return to
}
