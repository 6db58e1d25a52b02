package meta

import (
	"maps"
	"slices"
)

// HasValue reports whether a text is a value anywhere in a tree of JSON.
func HasValue(node any, value string) bool {
	has := func(child any) bool { return HasValue(child, value) }
	switch node := node.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(node)), has)
	case []any:
		return slices.ContainsFunc(node, has)
	}
	return node == value
}
