package stackfile

import (
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"
)

func compileSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("../../../../docs/stack.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestTheSchemaHasTheFieldsOfTheTypes(t *testing.T) {
	compareType(t, "", reflect.TypeFor[document](), compileSchema(t))
}

func compareType(t *testing.T, path string, typ reflect.Type, schema *jsonschema.Schema) {
	if schema.Ref != nil {
		schema = schema.Ref
	}
	if strings.Contains(schema.Location, "dunnage.schema.json") {
		wantEqual(t, schema.Location[strings.LastIndex(schema.Location, "/")+1:], path[strings.LastIndex(path, ".")+1:])
		return // Package project tests that schema.
	}
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	want := map[reflect.Kind]string{reflect.String: "string", reflect.Bool: "boolean", reflect.Slice: "array", reflect.Map: "object", reflect.Struct: "object"}[typ.Kind()]
	switch {
	case !slices.Contains(schema.Types.ToStrings(), want):
		t.Errorf("%s is %s in the schema, and %s in Go", path, schema.Types, typ)
	case typ.Kind() == reflect.Slice:
		compareType(t, path+"[]", typ.Elem(), schema.Items.(*jsonschema.Schema))
	case typ.Kind() == reflect.Map && typ.Elem().Kind() != reflect.Interface:
		compareType(t, path+".*", typ.Elem(), schema.AdditionalProperties.(*jsonschema.Schema))
	case typ.Kind() == reflect.Struct:
		left := maps.Clone(schema.Properties)
		for _, field := range reflect.VisibleFields(typ) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if left[name] != nil {
				compareType(t, path+"."+name, field.Type, left[name])
			} else if name != "" && name != "-" {
				t.Errorf("the schema lacks %s.%s", path, name)
			}
			delete(left, name)
		}
		if len(left) > 0 || schema.AdditionalProperties != false {
			t.Errorf("%s: the schema takes fields that Go lacks: %v", path, slices.Sorted(maps.Keys(left)))
		}
	}
}

func TestTheSchemaAndTheReaderAgree(t *testing.T) {
	files := map[string]bool{
		"{x-a: 1, releases: [{name: a, enabled: false}], environments: {prod: null}}": true,
		"releases: [{name: a, sources: [a], timeout: 1m30s, allow: [volume-data=a]}]": true,

		"{}":                                                        false,
		"releases: [{name: a}]":                                     false,
		"releases: [{sources: [a]}]":                                false,
		"releases: [{name: A, sources: [a]}]":                       false,
		"releases: [{name: a, sources: ['-']}]":                     false,
		"releases: [{name: a, sources: [a], timeout: 60}]":          false,
		"releases: [{name: a, sources: [a], labels: {tier: 1}}]":    false,
		"releases: [{name: a, sources: [a], allow: [volume-data]}]": false,
		"{releases: [{name: a, sources: [a]}], environments: {b: {releases: {a: {x: 1}}}}}": false,
	}
	manual, err := os.ReadFile("../../../../docs/guides/stacks.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	if len(examples) == 0 {
		t.Error("the manual has no example")
	}
	for _, example := range examples {
		files[example[1]] = true
	}
	schema := compileSchema(t)
	for text, valid := range files {
		var content map[string]any
		if err := yaml.Unmarshal([]byte(text), &content); err != nil {
			t.Fatal(err)
		}
		if err := schema.Validate(content); (err == nil) != valid {
			t.Errorf("%s: the schema says %v", text, err)
		}
		if _, findings := readText(t, text, ""); findings.Refused() == valid {
			t.Errorf("%s: the reader says %q", text, describe(findings))
		}
	}
}
