package project

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	kjson "sigs.k8s.io/json"
)

// Mistake is something wrong at one field of a file. It quotes no value.
type Mistake struct {
	Field, Summary string
	// Keys are those that would be valid in the place of an unknown key.
	Keys []string
}

// Decode fills a struct from a parsed file. It leaves out and returns each unknown key and each value of the wrong type.
// A JSON decoder would name only the first, in Go's terms and without a line.
func Decode(fields map[string]any, into any) []Mistake {
	var s sieve
	data, _ := json.Marshal(s.sift("", fields, reflect.TypeOf(into))) // The parser gives only what JSON can express.
	if kjson.UnmarshalCaseSensitivePreserveInts(data, into) != nil {
		s.add("", "has a value that does not fit its key")
	}
	return s.mistakes
}

type sieve struct{ mistakes []Mistake }

func (s *sieve) add(field, summary string, keys ...string) {
	s.mistakes = append(s.mistakes, Mistake{Field: field, Summary: summary, Keys: keys})
}

// sift returns a copy of as much of a value as fits a type.
func (s *sieve) sift(path string, value any, want reflect.Type) any {
	if want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	if location, ok := value.(string); ok && want == reflect.TypeFor[Source]() {
		return map[string]any{"location": location}
	}
	if value == nil || want.Kind() == reflect.Interface { // A chart's values may be anything.
		return value
	}
	if !s.hasKind(path, value, want.Kind()) {
		return nil
	}
	switch value := value.(type) {
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = s.sift(fmt.Sprintf("%s[%d]", path, i), item, want.Elem())
		}
		return items
	case map[string]any:
		if want.Kind() == reflect.Struct {
			return s.siftStruct(path, value, want)
		}
		entries := map[string]any{}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			entries[key] = s.sift(path+"."+key, value[key], want.Elem())
		}
		return entries
	}
	return value
}

func (s *sieve) hasKind(path string, value any, kind reflect.Kind) bool {
	if kind == reflect.Struct {
		kind = reflect.Map
	}
	switch {
	case reflect.TypeOf(value).Kind() == kind:
		return true
	case strings.HasSuffix(path, ".version") && kind == reflect.String:
		s.add(path, "the version is not text; without quotes, 1.10 is read as 1.1")
	default:
		s.add(path, path+" has the wrong type: it must be "+map[reflect.Kind]string{
			reflect.String: "text, which may need quotes", reflect.Bool: "true or false", reflect.Int64: "a whole number",
			reflect.Slice: "a list", reflect.Map: "keys with values",
		}[kind])
	}
	return false
}

func (s *sieve) siftStruct(path string, fields map[string]any, want reflect.Type) map[string]any {
	below := func(key string) string { return strings.TrimPrefix(path+"."+key, ".") }
	known := map[string]any{}
	var keys []string
	for _, field := range reflect.VisibleFields(want) {
		if key := keyOf(field); key != "" {
			keys = append(keys, key)
			known[key] = s.sift(below(key), fields[key], field.Type)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(keys, key) {
			s.add(below(key), below(key)+" is not a setting", keys...)
		}
	}
	return known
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
func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return strings.TrimPrefix(key, "-")
}
