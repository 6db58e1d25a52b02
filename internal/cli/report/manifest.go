package report

import (
	"io"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"dunnage.dev/dunnage/bundle"
)

// List writes objects as one JSON document, a v1 List.
func List(w io.Writer, objects []bundle.Object) error {
	items := make([]map[string]any, len(objects))
	for i, o := range objects {
		items[i] = o.Object
	}
	return JSON(w, struct {
		APIVersion string           `json:"apiVersion"`
		Kind       string           `json:"kind"`
		Items      []map[string]any `json:"items"`
	}{"v1", "List", items})
}

// YAML writes objects as YAML documents that read back to the same values.
func YAML(w io.Writer, objects []bundle.Object) error {
	for _, o := range objects {
		var b strings.Builder
		b.WriteString("---\n")
		encoder := yaml.NewEncoder(&b)
		encoder.SetIndent(2)
		encoder.CompactSeqIndent()
		if err := encoder.Encode(protect(o.Object)); err != nil {
			return err
		}
		if err := encoder.Close(); err != nil {
			return err
		}
		if err := writeEscaped(w, b.String()); err != nil {
			return err
		}
	}
	return nil
}

// protect marks the strings that the encoder would write in a form that some
// reader takes for something else, or that writeEscaped has to change.
func protect(value any) any {
	switch v := value.(type) {
	case map[string]any:
		m := make(map[any]any, len(v))
		for key, item := range v {
			m[protect(key)] = protect(item)
		}
		return m
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = protect(item)
		}
		return list
	case string:
		// YAML 1.1 gives a bare = and << types of their own, and a block that
		// starts with white space is written with the wrong indentation.
		if v == "=" || v == "<<" || strings.IndexFunc(v, unicode.IsSpace) == 0 ||
			strings.ContainsFunc(v, func(r rune) bool { return r != '\n' && acts(r) }) {
			return quoted(v)
		}
	}
	return value
}

type quoted string

// MarshalYAML implements yaml.Marshaler.
func (q quoted) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(q)}, nil
}
