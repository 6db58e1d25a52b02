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
			if key := field.Tag.Get("json"); key != "" && key != "-" {
				ok = fits(strings.TrimPrefix(path+"."+key, "."), value[key], field.Type, fault) && ok
			}
		}
	}
	return ok
}
