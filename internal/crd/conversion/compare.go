package conversion

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// leaf is a scalar of one object that another does not have in the same place.
type leaf struct {
	// path is such as "spec.ports[*].name".
	path  string
	value any
	// replaced is set if the other object has another value there, and not none.
	replaced bool
}

// Lost names the fields whose values an object had before a round trip, and has not after it. These are no loss:
// a value that is gained, respelled or moved to another field; a list in another order; and a field
// that is left out and means the same when it is absent, since it had its default or, with none, the zero value.
func (s Schemas) Lost(before, after *unstructured.Unstructured) []string {
	return pathsOf(s.lostLeaves(before, after))
}

// Removed is Lost for a write that has passed admission, which is entitled to replace a value.
func (s Schemas) Removed(before, after *unstructured.Unstructured) []string {
	return pathsOf(slices.DeleteFunc(s.lostLeaves(before, after), func(l leaf) bool { return l.replaced }))
}

// Contains reports whether one view of an object has every value of another, each at the same path.
func (s Schemas) Contains(view, other *unstructured.Unstructured) bool {
	return len(s.absent(other, view)) == 0
}

// Unmatched names the fields of a view whose values are nowhere in the view of another version, not even in an
// annotation. It needs no webhook, and so it also names a value that the conversion has translated.
func (s Schemas) Unmatched(view, other *unstructured.Unstructured) []string {
	spare := map[string]int{}
	for _, l := range s.absent(other, view) {
		spare[strings.ToLower(text(l.value))]++
	}
	annotations := strings.Join(slices.Collect(maps.Values(other.GetAnnotations())), "\n")
	var unmatched []leaf
	for _, l := range s.absent(view, other) {
		key := strings.ToLower(text(l.value))
		switch {
		case spare[key] > 0:
			spare[key]--
		case !strings.HasPrefix(l.path, "metadata.") && !strings.Contains(annotations, text(l.value)):
			unmatched = append(unmatched, l)
		}
	}
	return pathsOf(unmatched)
}

func (s Schemas) lostLeaves(before, after *unstructured.Unstructured) []leaf {
	lost := s.absent(before, after)
	if len(lost) == 0 {
		return nil
	}
	for _, gained := range s.absent(after, before) {
		if i := slices.IndexFunc(lost, gained.movedFrom); i >= 0 {
			lost = slices.Delete(lost, i, i+1)
		}
	}
	return lost
}

// movedFrom reports whether a gained value is a lost one in a new place, as when a converter fills in the successor
// of a deprecated field. Equal numbers and booleans are too often chance, so their fields must have one name too.
func (l leaf) movedFrom(lost leaf) bool {
	if l.replaced || lost.replaced || !equivalent(l.value, lost.value) {
		return false
	}
	name := func(path string) string { return path[strings.LastIndex(path, ".")+1:] }
	_, isString := l.value.(string)
	return isString || name(l.path) == name(lost.path)
}

// absent returns the values of a that b does not have in the same place.
func (s Schemas) absent(a, b *unstructured.Unstructured) []leaf {
	var leaves []leaf
	root := s[a.GroupVersionKind().Version]
	for key, value := range a.Object {
		if key != "apiVersion" && key != "kind" && key != "metadata" {
			leaves = append(leaves, absentBelow(key, value, b.Object[key], fieldOf(root, key))...)
		}
	}
	// Of the metadata, a webhook may change only these. It may keep data of its own in them, so only a removal counts.
	for _, part := range []string{"labels", "annotations"} {
		had, _, _ := unstructured.NestedStringMap(a.Object, "metadata", part)
		has, _, _ := unstructured.NestedStringMap(b.Object, "metadata", part)
		for key, value := range had {
			if _, kept := has[key]; !kept {
				leaves = append(leaves, leaf{path: "metadata." + part + "." + key, value: value})
			}
		}
	}
	slices.SortStableFunc(leaves, func(x, y leaf) int { return strings.Compare(x.path, y.path) })
	return leaves
}

func absentBelow(path string, a, b any, s *schema.Structural) []leaf {
	replaced := b != nil
	if b == nil {
		b = defaultOf(s)
	}
	switch a := a.(type) {
	case nil:
		return nil
	case map[string]any:
		other, _ := b.(map[string]any)
		var leaves []leaf
		for key, value := range a {
			leaves = append(leaves, absentBelow(path+"."+key, value, other[key], fieldOf(s, key))...)
		}
		return leaves
	case []any:
		other, _ := b.([]any)
		return absentItems(path+"[*]", a, other, itemsOf(s))
	}
	if b == nil && isZero(a) {
		return nil
	}
	if b != nil && equivalent(a, b) {
		return nil
	}
	return []leaf{{path: path, value: a, replaced: replaced}}
}

// absentItems looks for each item at its own index first, and then anywhere in the other list.
func absentItems(path string, a, b []any, s *schema.Structural) []leaf {
	var leaves []leaf
	for i, item := range a {
		var counterpart any
		if len(a) == len(b) {
			counterpart = b[i]
		}
		missing := absentBelow(path, item, counterpart, s)
		hasItem := func(other any) bool { return len(absentBelow(path, item, other, s)) == 0 }
		if len(missing) > 0 && !slices.ContainsFunc(b, hasItem) {
			leaves = append(leaves, missing...)
		}
	}
	return leaves
}

func pathsOf(leaves []leaf) []string {
	var paths []string
	for _, l := range leaves {
		paths = append(paths, l.path)
	}
	return slices.Compact(paths)
}
