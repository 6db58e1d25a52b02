package fields

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"
)

// Predict returns what a server-side apply of body would make of live, where the
// server cannot be asked. It knows no schema, so it adds no defaults.
func Predict(live, body *unstructured.Unstructured) *unstructured.Unstructured {
	entries := live.GetManagedFields()
	ours, theirs := ownedBy(entries, isOurApply), ownedBy(entries, func(e entry) bool { return !isOurApply(e) })
	result := live.DeepCopy()
	merged, _ := merge(result.Object, runtime.DeepCopyJSON(body.Object), ours, theirs).(map[string]any)
	return &unstructured.Unstructured{Object: merged}
}

func merge(live, body any, ours, theirs *fieldpath.Set) any {
	switch live := live.(type) {
	case map[string]any:
		if body, ok := body.(map[string]any); ok {
			return mergeMap(live, body, ours, theirs)
		}
	case []any:
		if body, ok := body.([]any); ok {
			return mergeList(live, body, ours, theirs)
		}
	}
	return body
}

func mergeMap(live, body map[string]any, ours, theirs *fieldpath.Set) any {
	for _, name := range slices.Collect(maps.Keys(live)) {
		element := fieldpath.PathElement{FieldName: &name}
		mine, others := ours.WithPrefix(element), theirs.WithPrefix(element)
		desired, inBody := body[name]
		nested, isMap := live[name].(map[string]any)
		switch {
		case inBody:
			live[name] = merge(live[name], desired, mine, others)
		case !reaches(ours, element): // Dunnage has never applied it, so it stays.
		case !reaches(theirs, element):
			delete(live, name)
		case isMap: // Other managers own a part of it, so only Dunnage's part is removed.
			mergeMap(nested, nil, mine, others)
		}
	}
	for name, desired := range body {
		if _, ok := live[name]; !ok {
			live[name] = desired
		}
	}
	return live
}

// mergeList merges the items of a keyed list one by one, and replaces any other list.
func mergeList(live, body []any, ours, theirs *fieldpath.Set) any {
	inBody, foreign := map[int]int{}, map[int]bool{}
	for element := range ours.Union(theirs).Children.All() {
		matches := func(item any) bool { return hasKey(item, element) }
		from, to := slices.IndexFunc(live, matches), slices.IndexFunc(body, matches)
		switch {
		case from >= 0 && to >= 0:
			body[to], inBody[from] = merge(live[from], body[to], ours.WithPrefix(element), theirs.WithPrefix(element)), to
		case from >= 0 && reaches(theirs, element):
			foreign[from] = true
		}
	}
	if len(foreign) == 0 {
		return body
	}
	// An item of another field manager stays behind the item that it follows now.
	following, last := map[int][]any{}, -1
	for i, item := range live {
		if to, ok := inBody[i]; ok {
			last = to
		} else if foreign[i] {
			following[last] = append(following[last], item)
		}
	}
	merged := following[-1]
	for i, item := range body {
		merged = append(append(merged, item), following[i]...)
	}
	return merged
}

// hasKey reports whether a list item has the key of a path element. A part of the key may be absent,
// as a port's protocol is before it is defaulted.
func hasKey(item any, element fieldpath.PathElement) bool {
	object, ok := item.(map[string]any)
	if !ok || element.Key == nil {
		return false
	}
	matched := false
	for _, part := range *element.Key {
		if got, ok := object[part.Name]; ok {
			if !value.Equals(value.NewValueInterface(got), part.Value) {
				return false
			}
			matched = true
		}
	}
	return matched
}

// reaches reports whether a set has an element, or a field below it.
func reaches(set *fieldpath.Set, element fieldpath.PathElement) bool {
	_, below := set.Children.Get(element)
	return below || set.Members.Has(element)
}
