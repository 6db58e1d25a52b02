// Package schemas checks the JSON schemas under docs against the Go types that read those files.
package schemas

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Compile reads a schema, and those that it refers to.
func Compile(t *testing.T, file string) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(file)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

// WantFieldsOf fails the test unless the schema has just the fields of a type, each with the same type.
func WantFieldsOf[T any](t *testing.T, schema *jsonschema.Schema) {
	t.Helper()
	compare(t, "", reflect.TypeFor[T](), schema)
}

func compare(t *testing.T, path string, typ reflect.Type, schema *jsonschema.Schema) {
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	want := map[reflect.Kind]string{
		reflect.String: "string", reflect.Bool: "boolean", reflect.Slice: "array", reflect.Map: "object", reflect.Struct: "object",
	}[typ.Kind()]
	switch {
	case schema.Ref != nil:
		compare(t, path, typ, schema.Ref)
	case len(schema.OneOf) > 0 && schema.Types == nil:
		compare(t, path, typ, schema.OneOf[len(schema.OneOf)-1]) // The others are short forms.
	case !slices.Contains(schema.Types.ToStrings(), want):
		t.Errorf("%s is %s in the schema, and %s in Go", path, schema.Types, typ)
	case typ.Kind() == reflect.Slice:
		compare(t, path+"[]", typ.Elem(), schema.Items.(*jsonschema.Schema))
	case typ.Kind() == reflect.Map && typ.Elem().Kind() != reflect.Interface:
		compare(t, path+".*", typ.Elem(), schema.AdditionalProperties.(*jsonschema.Schema))
	case typ.Kind() == reflect.Struct:
		compareFields(t, path, typ, schema)
	}
}

func compareFields(t *testing.T, path string, typ reflect.Type, schema *jsonschema.Schema) {
	left := maps.Clone(schema.Properties)
	for _, field := range reflect.VisibleFields(typ) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" || name == "-":
		case left[name] == nil:
			t.Errorf("the schema lacks %s.%s", path, name)
		default:
			compare(t, path+"."+name, field.Type, left[name])
			delete(left, name)
		}
	}
	if len(left) > 0 || schema.AdditionalProperties != false {
		t.Errorf("%s: the schema takes fields that Go lacks: %v", path, slices.Sorted(maps.Keys(left)))
	}
}
