package printable

import (
	"bufio"
	"bytes"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"pgregory.net/rapid"

	"dunnage.dev/dunnage/bundle"
)

// unruly has a character of each class that a terminal acts on.
const unruly = "\x1b[2J\x1b]0;title\a\u009b31m\u202e\r\x7f\u2028."

func awkwardText() *rapid.Generator[string] {
	pieces := rapid.SampledFrom([]string{
		"=", "<<", "yes", "N", "on", "Off", "null", "~", "1e3", "0x1F", "0o7", "012", "1_000", "1:30", ".inf", "2026-03-01", "true", "0b1", "+1",
		"", " ", "\t", "\n", "\r\n", "---", "...", "#", ": ", "- ", "'", `"`, `\`, "|", "!", "&a", "*", "%", "{", "a", "\u00a0", "\ufeff", "\u0085", "😀", unruly,
	})
	return rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOfN(pieces, 1, 4), func(p []string) string { return strings.Join(p, "") }))
}

func TestYAMLReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := map[string]any{}
		for key, value := range rapid.MapOfN(awkwardText(), awkwardText(), 1, 30).Draw(t, "data") {
			data[key] = value
		}
		object := map[string]any{"data": data, "list": []any{
			awkwardText().Draw(t, "item"), []any{data}, rapid.Int64().Draw(t, "number"), 0.5, 1e-9, true, nil, map[string]any{}, []any{},
		}}
		var b bytes.Buffer
		if err := YAML(&b, []bundle.Object{{Unstructured: &unstructured.Unstructured{Object: object}}}); err != nil {
			t.Fatal(err)
		}
		text := b.String()
		if strings.ContainsAny(text, "\x1b\u009b\u202e") {
			t.Fatalf("not safe: %q", text)
		}
		document, err := yaml.NewYAMLReader(bufio.NewReader(&b)).Read()
		var back map[string]any
		if err == nil {
			err = yaml.Unmarshal(document, &back)
		}
		if diff := cmp.Diff(object, back); err != nil || diff != "" {
			t.Fatalf("%v\n%s\n%s", err, diff, text)
		}
	})
}

func TestYAMLQuotesWhatOtherReadersMistake(t *testing.T) {
	var b bytes.Buffer
	object := map[string]any{"kind": "A", "enum": []any{"=", "!=", "on"}, "script": "one\ntwo\n"}
	if err := YAML(&b, []bundle.Object{{Unstructured: &unstructured.Unstructured{Object: object}}}); err != nil {
		t.Fatal(err)
	}
	const want = "---\nenum:\n- \"=\"\n- '!='\n- \"on\"\nkind: A\nscript: |\n  one\n  two\n"
	if diff := cmp.Diff(want, b.String()); diff != "" {
		t.Error(diff)
	}
}
