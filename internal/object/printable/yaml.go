package printable

import (
	"bytes"
	"io"
	"runtime"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"

	"dunnage.dev/dunnage/bundle"
)

// YAML writes objects as YAML documents that read back to the same values.
func YAML(w io.Writer, objects []bundle.Object) error {
	// The encoder is slow on a large CRD, so all processors encode.
	texts := make([]bytes.Buffer, len(objects))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, o := range objects {
		group.Go(func() error { return Document(&texts[i], "---\n", o.Object) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i := range texts {
		if _, err := texts[i].WriteTo(w); err != nil {
			return err
		}
	}
	return nil
}

// Document writes a tree as YAML that reads back to the same values, after a header of whole lines that are safe to print.
func Document(w io.Writer, header string, tree map[string]any) error {
	var b strings.Builder
	b.WriteString(header)
	encoder := yaml.NewEncoder(&b)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := encoder.Encode(protect(tree)); err != nil {
		return err
	}
	if err := encoder.Close(); err != nil {
		return err
	}
	return WriteEscaped(w, b.String())
}

// protect returns a copy of a value in which the strings that need double quotes are marked. Those are the strings that
// some YAML reader would otherwise take for another type, and those in which WriteEscaped will put an escape.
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
		if needsQuotes(v) {
			return quoted(v)
		}
	}
	return value
}

func needsQuotes(text string) bool {
	switch {
	case text == "=" || text == "<<":
		return true // YAML 1.1 gives these two types of their own.
	case strings.IndexFunc(text, unicode.IsSpace) == 0:
		return true // The encoder indents a block that starts with white space wrongly.
	}
	return strings.ContainsFunc(text, needsEscape)
}

// quoted is a string that is written in double quotes.
type quoted string

// MarshalYAML implements yaml.Marshaler.
func (q quoted) MarshalYAML() (any, error) {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: string(q)}, nil
}
