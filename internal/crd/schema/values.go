package schema

import (
	"maps"
	"reflect"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apimachinery/pkg/runtime"
)

type structural = structuralschema.Structural

// fieldOf returns the schema of a field, and its name in a path: "*" for the key of a map.
func fieldOf(s *structural, key string) (*structural, string) {
	if s == nil {
		return nil, key
	}
	if p, ok := s.Properties[key]; ok {
		return &p, key
	}
	if s.AdditionalProperties != nil {
		return s.AdditionalProperties.Structural, "*"
	}
	return nil, key
}

func itemsOf(s *structural) *structural {
	if s == nil {
		return nil
	}
	return s.Items
}

// removeDefaults takes out of value each field that a default of s would put back as it is.
func removeDefaults(value any, s *structural) {
	if s == nil {
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for key, v := range value {
			below, name := fieldOf(s, key)
			if name == key && below != nil && below.Default.Object != nil {
				supplied := runtime.DeepCopyJSONValue(below.Default.Object)
				defaulting.Default(supplied, below)
				if encode(supplied) == encode(v) {
					delete(value, key)
					continue
				}
			}
			removeDefaults(v, below)
		}
	case []any:
		for _, item := range value {
			removeDefaults(item, s.Items)
		}
	}
}

// differ calls found for the outermost places where two forms of a value
// differ. It takes null for no value, and writes paths as s has them.
func differ(a, b any, s *structural, path string, found func(path string, a, b any)) {
	switch x := a.(type) {
	case map[string]any:
		if y, ok := b.(map[string]any); ok {
			for key, v := range x {
				below, name := fieldOf(s, key)
				differ(v, y[key], below, join(path, name), found)
			}
			for key, v := range y {
				if _, seen := x[key]; !seen && v != nil {
					_, name := fieldOf(s, key)
					found(join(path, name), nil, v)
				}
			}
			return
		}
	case []any:
		if y, ok := b.([]any); ok && len(x) == len(y) {
			for i := range x {
				differ(x[i], y[i], itemsOf(s), path+"[*]", found)
			}
			return
		}
	}
	if !reflect.DeepEqual(a, b) && encode(a) != encode(b) { // 1 and 1.0 are the same.
		found(path, a, b)
	}
}

// Overlay returns a with the fields that only b has, where both are pruned
// forms of one value. It shares memory with both.
func Overlay(a, b any) any {
	switch x := a.(type) {
	case map[string]any:
		if y, ok := b.(map[string]any); ok {
			out := maps.Clone(x)
			for key, v := range y {
				out[key] = Overlay(x[key], v)
			}
			return out
		}
	case []any:
		if y, ok := b.([]any); ok && len(x) == len(y) {
			out := make([]any, len(x))
			for i := range x {
				out[i] = Overlay(x[i], y[i])
			}
			return out
		}
	case nil:
		return b
	}
	return a
}
