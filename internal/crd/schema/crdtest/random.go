package crdtest

import (
	"encoding/json"
	"flag"
	"maps"
	"slices"
	"strconv"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
)

// Check runs a property with a fixed seed and this many cases, unless the
// flags -rapid.seed and -rapid.checks say otherwise. The test must not be parallel.
func Check(t *testing.T, checks int, property func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(checks), "rapid.nofailfile": "true"} {
		f := flag.Lookup(name)
		if f.Value.String() == f.DefValue {
			_ = f.Value.Set(value) // Each value has the flag's type.
			defer func() { _ = f.Value.Set(f.DefValue) }()
		}
	}
	rapid.Check(t, property)
}

// Every choice is among a few values, so that schemas and objects often meet.
func pick[T any](t *rapid.T, among ...T) T { return among[rapid.IntRange(0, len(among)-1).Draw(t, "")] }

func name(t *rapid.T) string { return pick(t, "a", "b", "c") }

// Spec draws the schema of a spec. The server may refuse it, for a default
// that breaks a limit, say.
func Spec(t *rapid.T) Schema { return schema(t, "object", 2) }

// WithSpec returns a served version with this schema for its spec.
func WithSpec(version string, spec Schema) Version {
	return Of(version, Schema{Type: "object", Properties: map[string]Schema{"spec": spec}})
}

func anySchema(t *rapid.T, depth int) Schema {
	kinds := []string{"integer", "string", "number", "boolean", "int-or-string", "any"}
	if depth > 0 {
		kinds = append([]string{"object", "array", "map"}, kinds...)
	}
	return schema(t, pick(t, kinds...), depth)
}

func schema(t *rapid.T, kind string, depth int) Schema {
	s := Schema{Type: kind}
	switch kind {
	case "object":
		s.Properties = map[string]Schema{}
		for range pick(t, 2, 3, 1) {
			s.Properties[name(t)] = anySchema(t, depth-1)
		}
	case "array":
		s.Items = &apiextensionsv1.JSONSchemaPropsOrArray{Schema: new(anySchema(t, depth-1))}
	case "map":
		s = Schema{Type: "object", AdditionalProperties: &apiextensionsv1.JSONSchemaPropsOrBool{Allows: true, Schema: new(anySchema(t, depth-1))}}
	case "int-or-string":
		s = Schema{XIntOrString: true}
	case "any":
		s = Schema{XPreserveUnknownFields: new(true)}
	}
	for range pick(t, 0, 1, 2) {
		adjust(t, &s)
	}
	return s
}

// adjust sets, changes or clears one keyword.
func adjust(t *rapid.T, s *Schema) {
	limit := func() *int64 { return pick(t, nil, new(int64(1)), new(int64(2))) }
	bound := func() *float64 { return pick(t, nil, new(1.0), new(2.0)) }
	rules := func(among ...string) func() {
		return func() {
			s.XValidations = nil
			if pick(t, true, true, false) {
				s.XValidations = apiextensionsv1.ValidationRules{{Rule: pick(t, among...)}}
			}
		}
	}
	literal := func() apiextensionsv1.JSON {
		raw, _ := json.Marshal(value(t, s)) // It holds only JSON's types.
		return apiextensionsv1.JSON{Raw: raw}
	}
	changes := []func(){
		func() { s.Default = pick(t, new(literal()), nil) },
		func() { s.Nullable = !s.Nullable },
		func() { s.Enum = pick(t, nil, []apiextensionsv1.JSON{literal(), literal()}, append(s.Enum, literal())) },
	}
	switch {
	case s.Type == "integer" || s.Type == "number":
		changes = append(changes,
			func() { s.Maximum = bound(); s.ExclusiveMaximum = s.Maximum != nil && pick(t, false, true) },
			func() { s.Minimum = bound(); s.ExclusiveMinimum = s.Minimum != nil && pick(t, false, true) },
			func() { s.MultipleOf = bound() },
			func() { s.Type = pick(t, "number", "integer") },
			func() { s.Format = pick(t, "", "int32", "int64") },
			func() { s.Not = pick(t, nil, &Schema{Minimum: new(3.0)}) },
			rules("double(self) < 3.0", "type(self) == int"))
	case s.Type == "string":
		changes = append(changes,
			func() { s.MaxLength = limit() },
			func() { s.MinLength = limit() },
			func() { s.Pattern = pick(t, "", "^x", "y$") },
			func() { s.Format = pick(t, "", "date") },
			rules("self != 'x'", "self == oldSelf"))
	case s.Type == "array":
		changes = append(changes,
			func() { s.MaxItems = limit() },
			func() { s.MinItems = limit() },
			func() { listType(t, s) },
			func() { s.XPreserveUnknownFields = pick(t, nil, new(true)) },
			rules("size(self) < 2"))
	case s.Type == "object":
		field := name(t)
		has := []Schema{{Required: []string{field}}, {Required: []string{name(t)}}}
		changes = append(changes,
			func() { s.Required = pick(t, []string{field}, nil) },
			func() { s.MaxProperties = limit() },
			func() { s.MinProperties = limit() },
			func() { s.XPreserveUnknownFields = pick(t, new(true), nil) },
			func() { s.XMapType = pick(t, new("atomic"), nil) },
			func() { s.AnyOf = pick(t, has, has[:1], nil) },
			func() { s.OneOf = pick(t, has, nil) },
			rules("has(self."+field+")", "!has(self."+field+")"))
	}
	pick(t, changes...)()
}

func listType(t *rapid.T, s *Schema) {
	s.XListType, s.XListMapKeys = pick(t, new("set"), nil), nil
	if item := s.Items.Schema; s.XListType != nil && len(item.Properties) > 0 {
		key := pick(t, slices.Sorted(maps.Keys(item.Properties))...)
		s.XListType, s.XListMapKeys, item.Required = new("map"), []string{key}, []string{key}
	}
}

// Changed returns a spec's schema after a few edits.
func Changed(t *rapid.T, spec Schema) Schema {
	out := spec.DeepCopy()
	for range pick(t, 1, 2, 3) {
		change(t, out, true)
	}
	return *out
}

func change(t *rapid.T, s *Schema, top bool) {
	switch move := pick(t, "descend", "descend", "descend", "adjust", "field", "replace"); {
	case move == "descend" && len(s.Properties) > 0:
		key := pick(t, slices.Sorted(maps.Keys(s.Properties))...)
		below := s.Properties[key]
		change(t, &below, false)
		s.Properties[key] = below
	case move == "descend" && s.Items != nil:
		change(t, s.Items.Schema, false)
	case move == "descend" && s.AdditionalProperties != nil:
		change(t, s.AdditionalProperties.Schema, false)
	case move == "field" && s.Properties != nil:
		key := name(t)
		if _, ok := s.Properties[key]; ok {
			delete(s.Properties, key)
		} else {
			s.Properties[key] = anySchema(t, 1)
		}
	case move == "replace" && !top:
		*s = anySchema(t, 1)
	default:
		adjust(t, s)
	}
}

// Object draws a Widget whose spec has the types of the schema, and may break its limits.
func Object(t *rapid.T, version string, spec Schema) *unstructured.Unstructured {
	obj := Widget(version, "")
	obj.Object["spec"] = value(t, &spec)
	return obj
}

func value(t *rapid.T, s *Schema) any {
	switch {
	case s.Nullable && pick(t, false, false, true):
		return nil
	case s.XIntOrString:
		return pick[any](t, int64(1), "x")
	}
	switch s.Type {
	case "integer":
		return pick(t, int64(1), 2, 0, 3, 1<<40)
	case "number":
		return pick[any](t, int64(1), 1.5, int64(2), int64(3))
	case "string":
		return pick(t, "x", "xy", "", "yyy", "2030-01-02")
	case "boolean":
		return pick(t, true, false)
	case "array":
		items := []any{}
		for range pick(t, 1, 2, 0) {
			items = append(items, value(t, s.Items.Schema))
		}
		return items
	case "object":
		fields := map[string]any{}
		for _, key := range []string{"a", "b", "c"} {
			below, known := s.Properties[key]
			if s.AdditionalProperties != nil {
				below, known = *s.AdditionalProperties.Schema, true
			}
			kept := known || s.XPreserveUnknownFields != nil
			if kept && pick(t, true, true, false) {
				fields[key] = value(t, &below)
			}
		}
		return fields
	}
	return pick[any](t, int64(1), "x", map[string]any{"a": map[string]any{"b": "x"}},
		[]any{map[string]any{"a": int64(1)}}, map[string]any{"c": nil})
}
