package project

import (
	"fmt"
	"reflect"
	"strings"
)

// fits reports each value that has the wrong type for its field, and returns true if there is none.
// A JSON decoder would name only the first, in Go's terms and without a line.
func fits(path string, value any, want reflect.Type, fault faultFunc) bool {
	kind, ok := want.Kind(), true
	if kind == reflect.Struct {
		kind = reflect.Map
	}
	if value != nil && reflect.TypeOf(value).Kind() != kind {
		fault(path, "%s has the wrong type: it must be %s", path, map[reflect.Kind]string{
			reflect.String: "text, which may need quotes", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Map: "keys with values",
		}[kind])
		return false
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			ok = fits(fmt.Sprintf("%s[%d]", path, i), item, want.Elem(), fault) && ok
		}
	case map[string]any:
		if want.Kind() != reflect.Struct {
			break // A chart's values may be anything.
		}
		for _, field := range reflect.VisibleFields(want) {
			if key := keyOf(field); key != "" {
				ok = fits(strings.TrimPrefix(path+"."+key, "."), value[key], field.Type, fault) && ok
			}
		}
	}
	return ok
}

// hintAt lists the keys that belong beside a field, such as those of a source for "sources[0].valuesFile".
func hintAt(field string) string {
	level, place := reflect.TypeFor[Project](), "at the top"
	list, _, isInEntry := strings.Cut(field, "[")
	for _, f := range reflect.VisibleFields(level) {
		if isInEntry && keyOf(f) == list {
			level, place = f.Type.Elem(), "of an entry of "+list
		}
	}
	var keys []string
	for _, f := range reflect.VisibleFields(level) {
		if key := keyOf(f); key != "" {
			keys = append(keys, key)
		}
	}
	return fmt.Sprintf("The keys %s are %s; %s", place, strings.Join(keys, ", "), formatHint)
}

// keyOf returns the key that a field has in the file, or "" if it has none.
func keyOf(field reflect.StructField) string { return strings.TrimPrefix(field.Tag.Get("json"), "-") }
