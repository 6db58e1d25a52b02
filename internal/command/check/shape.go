package check

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/value"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
)

// misfits returns every place where content does not fit an API's Go type. A
// JSON decoder stops at the first, and leaves the items of lists out of its
// path. No message quotes a value, which may be a secret.
func misfits(content any, t reflect.Type, path string) []crdschema.Problem {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	decodesItself := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
	members, isMap := content.(map[string]any)
	items, isList := content.([]any)
	_, isString := content.(string)
	expectsMap := t.Kind() == reflect.Struct || t.Kind() == reflect.Map
	var problems []crdschema.Problem
	switch {
	case content == nil:
	case isString && t.Kind() == reflect.String:
	case isMap && expectsMap && !decodesItself:
		for _, name := range slices.Sorted(maps.Keys(members)) {
			at := strings.TrimPrefix(path+"."+name, ".")
			if inner := memberType(t, name); inner != nil {
				problems = append(problems, misfits(members[name], inner, at)...)
			} else {
				problems = append(problems, crdschema.Problem{Field: at, Message: "unknown field", Unknown: true})
			}
		}
	case isList && !decodesItself && t.Kind() == reflect.Slice:
		for i, item := range items {
			problems = append(problems, misfits(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i))...)
		}
	default:
		if data, err := json.Marshal(content); err != nil || json.Unmarshal(data, reflect.New(t).Interface()) != nil {
			problems = append(problems, crdschema.Problem{Field: path, Message: "must be " + wanted(t)})
		}
	}
	return problems
}

// memberType returns nil for a field that a struct does not have.
func memberType(t reflect.Type, name string) reflect.Type {
	if t.Kind() == reflect.Map {
		return t.Elem()
	}
	if f := value.TypeReflectEntryOf(t).Fields()[name]; f != nil {
		return f.GetFrom(reflect.New(t).Elem()).Type()
	}
	return nil
}

func wanted(t reflect.Type) string {
	switch t.Name() {
	case "Quantity":
		return "a quantity, such as 500m or 1Gi"
	case "IntOrString":
		return "a whole number or a string"
	case "Time", "MicroTime":
		return "a time, such as 2026-01-31T12:00:00Z"
	}
	switch t.Kind() {
	case reflect.String:
		return "a string; a number, true or no needs quotes"
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Int32, reflect.Int64:
		return fmt.Sprintf("a whole number of at most %d bits, without quotes", t.Bits())
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return "base64"
		}
		return "a list"
	default:
		return "a map"
	}
}
