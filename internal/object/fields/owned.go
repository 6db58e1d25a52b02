// Package fields works on the fields of an object: who owns them, how they
// differ, and which are better left to others. It has no I/O.
package fields

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"dunnage.dev/dunnage/internal/object/meta"
)

type entry = metav1.ManagedFieldsEntry

func applied(e entry) bool {
	return e.Manager == meta.Manager && e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
}

// Applied reports whether Dunnage has applied any field of an object.
func Applied(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), applied)
}

// Hash identifies the set of fields that Dunnage owns in an object. Whoever
// edits or removes one of them takes it out of that set, so an object whose
// hash is as the last apply left it has not drifted.
//
// The releases that share a CRD share one field manager too, so a CRD's hash
// also covers its generation.
func Hash(object metav1.Object, isCRD bool) string {
	set := owned(object.GetManagedFields(), applied)
	data, err := set.ToJSON()
	if err != nil || set.Empty() {
		return ""
	}
	if isCRD {
		data = fmt.Append(data, object.GetGeneration())
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

func owned(entries []entry, by func(entry) bool) *fieldpath.Set {
	all := &fieldpath.Set{}
	for _, e := range entries {
		set := &fieldpath.Set{}
		if by(e) && e.FieldsV1 != nil && set.FromJSON(bytes.NewReader(e.FieldsV1.GetRawBytes())) == nil {
			all = all.Union(set)
		}
	}
	return all
}

// Predict returns what a server-side apply of body would make of live, where the
// server cannot be asked. It knows no schema, so it adds no defaults.
func Predict(live, body *unstructured.Unstructured) *unstructured.Unstructured {
	entries := live.GetManagedFields()
	ours, theirs := owned(entries, applied), owned(entries, func(e entry) bool { return !applied(e) })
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
		wanted, kept := body[name]
		nested, isMap := live[name].(map[string]any)
		switch {
		case kept:
			live[name] = merge(live[name], wanted, mine, others)
		case !has(ours, element):
		case !has(theirs, element):
			delete(live, name)
		case isMap:
			mergeMap(nested, nil, mine, others)
		}
	}
	for name, wanted := range body {
		if _, ok := live[name]; !ok {
			live[name] = wanted
		}
	}
	return live
}

// mergeList merges the items of a keyed list one by one, and replaces any other list.
func mergeList(live, body []any, ours, theirs *fieldpath.Set) any {
	for element := range ours.Union(theirs).Children.All() {
		matches := func(item any) bool { return hasKey(item, element) }
		from, to := slices.IndexFunc(live, matches), slices.IndexFunc(body, matches)
		switch {
		case from >= 0 && to >= 0:
			body[to] = merge(live[from], body[to], ours.WithPrefix(element), theirs.WithPrefix(element))
		case from >= 0 && has(theirs, element):
			body = append(body, live[from])
		}
	}
	return body
}

// hasKey allows a part of the key to be absent, as a port's protocol is before it is defaulted.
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

func has(set *fieldpath.Set, element fieldpath.PathElement) bool {
	_, below := set.Children.Get(element)
	return below || set.Members.Has(element)
}
