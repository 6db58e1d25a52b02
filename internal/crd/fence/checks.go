package fence

import (
	"encoding/json"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Most of a fence is plain OpenAPI validation, and not CEL. It reaches fields of any name and of no type, at any depth of
// lists and maps, and has no cost limit. The server skips it for a value that an update leaves alone, and for a write
// to the status subresource.

// maxKnown bounds the fields that onlyKnown can tell from unknown ones, since it lists every combination of them.
const maxKnown = 8

// refuse adds to a version's schema what refuses one loss, and reports whether there was a way to.
func (f Fence) refuse(root *schema, loss Loss) bool {
	if root == nil {
		return false
	}
	why := f.message(loss.String() + " is about to be removed from the CRD, and a value written there would be lost")
	defaults := defaultsAt(root, loss.Path)
	if rules := f.rulesFor(root, loss, defaults, why); len(rules) > 0 {
		root.XValidations = append(root.XValidations, rules...)
		return true
	}
	// The server allows no allOf at the root of a schema that has a status subresource.
	if len(loss.Path) == 0 || below(root, loss.Path[0]) == nil {
		return false
	}
	check := oneOf(why, defaults)
	if loss.Unknown && len(loss.Known) <= maxKnown {
		check = schema{AnyOf: append([]schema{check}, onlyKnown(loss.Known)...)}
	}
	path := reachable(root, loss.Path)
	if len(path) < len(loss.Path) {
		check = oneOf(why, defaultsAt(root, path))
	}
	attach(root, path, check)
	return true
}

// reachable returns as much of a path as a check can follow. Inside a value that has no schema, the server lets
// no check look into a map or at a field called metadata, so there the value that contains them is refused whole.
func reachable(s *schema, path []Step) []Step {
	for i, step := range path {
		if s != nil {
			s = below(s, step)
		}
		isHidden := step.Values || step.Field == "metadata"
		if s == nil && isHidden {
			return path[:i]
		}
	}
	return path
}

// oneOf takes only the allowed values. An enum is the one keyword whose error quotes a text of our choice.
func oneOf(message string, allowed []any) schema {
	var check schema
	for _, value := range append([]any{message}, allowed...) {
		raw, _ := json.Marshal(value) // It came from JSON.
		if !slices.ContainsFunc(check.Enum, func(other apiextensionsv1.JSON) bool { return string(other.Raw) == string(raw) }) {
			check.Enum = append(check.Enum, apiextensionsv1.JSON{Raw: raw})
		}
	}
	return check
}

// onlyKnown returns alternatives of which one fits any object that has no other fields than these. A structural schema
// cannot say "additionalProperties: false", but it can say "has these two fields, and at most two".
func onlyKnown(known []string) []schema {
	combinations := [][]string{nil}
	for _, name := range known {
		for _, others := range combinations {
			combinations = append(combinations, append(slices.Clone(others), name))
		}
	}
	alternatives := make([]schema, len(combinations))
	for i, names := range combinations {
		alternatives[i] = schema{Required: names, MaxProperties: new(int64(len(names)))}
	}
	return alternatives
}

// attach puts a check on the deepest schema that the CRD spells out along a path.
func attach(s *schema, path []Step, check schema) {
	var next *schema
	if len(path) > 0 {
		next = below(s, path[0])
	}
	if next == nil {
		s.AllOf = append(s.AllOf, nest(path, check))
		return
	}
	attach(next, path[1:], check)
	if path[0].isField() {
		s.Properties[path[0].Field] = *next
	}
}

// nest applies a check at a path inside a value that has no schema.
func nest(path []Step, check schema) schema {
	switch {
	case len(path) == 0:
		return check
	case path[0].Items:
		return schema{Items: &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(nest(path[1:], check))}}
	}
	return schema{Properties: map[string]schema{path[0].Field: nest(path[1:], check)}}
}
