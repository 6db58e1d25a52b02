package conversion

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// LostZeros names the fields that had 0, false or an empty object such as "selfSigned: {}", and have gone in a conversion
// through a version. A webhook in Go leaves out the zero value of any field that means the same when it is absent.
// So such a field counts as lost only if that version has no field of its name, and cannot have carried it.
func (s Schemas) LostZeros(before, after *unstructured.Unstructured, through string) (paths []string) {
	if s[through] == nil {
		return nil
	}
	var visit func(path, name string, value, other any, field *schema.Structural)
	visit = func(path, name string, value, other any, field *schema.Structural) {
		gone := other == nil && defaultOf(field) == nil
		if gone && isMeaningfulZero(value, field) && !hasFieldNamed(s[through], name) {
			paths = append(paths, path)
		}
		switch value := value.(type) {
		case map[string]any:
			others, _ := other.(map[string]any)
			for key, below := range value {
				if isProperty(field, key) {
					visit(path+"."+key, key, below, others[key], fieldOf(field, key))
				}
			}
		case []any:
			others, _ := other.([]any)
			for i := range min(len(value), len(others)) {
				visit(path+"[*]", name, value[i], others[i], itemsOf(field))
			}
		}
	}
	for key, value := range before.Object {
		if key != "metadata" {
			visit(key, key, value, after.Object[key], fieldOf(s[before.GroupVersionKind().Version], key))
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// isMeaningfulZero leaves out an empty string, list or map, which say nothing.
func isMeaningfulZero(value any, field *schema.Structural) bool {
	switch value := value.(type) {
	case bool, int64, float64:
		return isZero(value)
	case map[string]any:
		return len(value) == 0 && field != nil && field.AdditionalProperties == nil
	}
	return false
}

func isProperty(s *schema.Structural, name string) bool {
	if s == nil {
		return false
	}
	_, has := s.Properties[name]
	return has
}

func hasFieldNamed(s *schema.Structural, name string) bool {
	if s == nil {
		return false
	}
	for key, property := range s.Properties {
		if key == name || hasFieldNamed(&property, name) {
			return true
		}
	}
	return hasFieldNamed(s.Items, name) || hasFieldNamed(fieldOf(s, ""), name)
}
