package fence

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Step leads from a value to the values inside it.
type Step struct {
	// Field is the name of a field, unless Items or Values is set.
	Field string
	// Items stands for every item of a list, and Values for every value of a map.
	Items, Values bool
}

func (s Step) isField() bool { return !s.Items && !s.Values }

// Loss is a place where a write through one version can store a value that the next form of the CRD drops.
type Loss struct {
	Version string
	Path    []Step
	// Unknown is set if the object at Path stays, and loses only the fields that Known does not name. That happens
	// when x-kubernetes-preserve-unknown-fields goes, or when a map becomes an object with fixed fields.
	Unknown bool
	Known   []string
	// Users names the custom resources that have such a value now. It matters only where Fence.NeedsUsers says so.
	Users []string `json:"-"`
}

// String returns a path such as "spec.ports[*].name", or "spec.*" for the unknown fields of spec.
func (l Loss) String() string {
	var path strings.Builder
	for _, step := range l.Path {
		switch {
		case step.Items:
			path.WriteString("[*]")
		case step.Values:
			path.WriteString(".*")
		default:
			path.WriteString("." + step.Field)
		}
	}
	if l.Unknown {
		path.WriteString(".*")
	}
	return strings.TrimPrefix(path.String(), ".")
}

// Fields returns the paths of some losses, sorted and each once.
func Fields(losses []Loss) []string {
	var paths []string
	for _, loss := range losses {
		paths = append(paths, loss.String())
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// UsedBy reports whether a custom resource has a value that is lost.
func (l Loss) UsedBy(object map[string]any) bool {
	return slices.ContainsFunc(valuesAt(object, l.Path), func(value any) bool {
		fields, _ := value.(map[string]any)
		for name := range fields {
			if !slices.Contains(l.Known, name) {
				return true
			}
		}
		return !l.Unknown
	})
}

func valuesAt(value any, path []Step) []any {
	if value == nil {
		return nil
	}
	if len(path) == 0 {
		return []any{value}
	}
	fields, _ := value.(map[string]any)
	var inside []any
	switch step := path[0]; {
	case step.Items:
		inside, _ = value.([]any)
	case step.Values:
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			inside = append(inside, fields[name])
		}
	default:
		inside = []any{fields[step.Field]}
	}
	var found []any
	for _, next := range inside {
		found = append(found, valuesAt(next, path[1:])...)
	}
	return found
}

// below returns the schema that a step leads to, or nil if the CRD does not spell one out. For a field it is a copy.
func below(s *schema, step Step) *schema {
	field, declared := s.Properties[step.Field]
	switch {
	case step.Items && s.Items != nil:
		return s.Items.Schema
	case step.Values && s.AdditionalProperties != nil:
		return s.AdditionalProperties.Schema
	case step.isField() && declared:
		return &field
	}
	return nil
}

// defaultsAt returns the values that the server itself puts at a path, by the default there or by one further up.
// A fence must let them through: nobody wrote them, and the server refuses a CRD whose defaults are invalid.
func defaultsAt(s *schema, path []Step) []any {
	if s == nil {
		return nil
	}
	var values []any
	if s.Default != nil {
		values = slices.Concat(valuesAt(defaultOf(s), path), valuesAt(withDefaults(defaultOf(s), s), path))
	}
	if len(path) > 0 {
		values = append(values, defaultsAt(below(s, path[0]), path[1:])...)
	}
	return values
}

func defaultOf(s *schema) (value any) {
	decoder := json.NewDecoder(strings.NewReader(string(s.Default.Raw)))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // The server has parsed it.
	return value
}

// withDefaults fills in the defaults of the fields inside a value, in place.
func withDefaults(value any, s *schema) any {
	if s == nil {
		return value
	}
	switch value := value.(type) {
	case map[string]any:
		for name, field := range s.Properties {
			if value[name] == nil && field.Default != nil {
				value[name] = defaultOf(&field)
			}
			withDefaults(value[name], &field)
		}
		for _, entry := range value {
			withDefaults(entry, below(s, Step{Values: true}))
		}
	case []any:
		for _, item := range value {
			withDefaults(item, below(s, Step{Items: true}))
		}
	}
	return value
}
