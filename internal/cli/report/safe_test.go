package report

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"dunnage.dev/dunnage/plan"
)

// unruly has a screen-clearing sequence, a window title, a C1 control, a bidi
// override, a carriage return, DEL and a line separator.
const unruly = "\x1b[2J\x1b]0;title\a\u009b31m\u202e\r\x7f\u2028."

func requireSafe(t *testing.T, text string) {
	t.Helper()
	if i := strings.IndexAny(text, "\x1b\a\u009b\u202e\r\x7f\u2028"); i >= 0 || !utf8.ValidString(text) {
		t.Errorf("not safe at %d: %q", i, text)
	}
}

// spoil appends text to every string in a value but those of the named types,
// which decide what is printed.
func spoil(v reflect.Value, text string) {
	switch v.Kind() {
	case reflect.String:
		if v.CanSet() && v.Type() == reflect.TypeFor[string]() && v.Len() > 0 {
			v.SetString(v.String() + text)
		}
	case reflect.Pointer:
		spoil(v.Elem(), text)
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				spoil(v.Field(i), text)
			}
		}
	case reflect.Slice:
		for i := range v.Len() {
			spoil(v.Index(i), text)
		}
	}
}

func TestEveryStringOfEveryDocumentStaysText(t *testing.T) {
	for name, d := range documents() {
		t.Run(name, func(t *testing.T) {
			v := reflect.New(reflect.TypeOf(d)).Elem()
			v.Set(reflect.ValueOf(d))
			spoil(v, unruly+"\xff")
			d := v.Interface().(Document)
			for _, style := range []Style{{}, {Width: 40}} {
				text := Text(d, style)
				requireSafe(t, text)
				if !strings.Contains(text, `\x1b[2J`) {
					t.Errorf("the sequence is not spelled out: %q", text)
				}
			}
			var b bytes.Buffer
			if err := JSON(&b, d); err != nil {
				t.Fatal(err)
			}
			requireSafe(t, b.String())
		})
	}
}

func TestJSONKeepsWhatItEscapes(t *testing.T) {
	var b bytes.Buffer
	var back string
	if err := JSON(&b, unruly); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(b.Bytes(), &back); err != nil || back != unruly {
		t.Errorf("got %q, %v", back, err)
	}
}

func TestOtherScriptsAreLeftAlone(t *testing.T) {
	for _, text := range []string{"größe", "部品", "می\u200cخواهم", "👩\u200d🔧"} {
		if got := Safe(text); got != text {
			t.Errorf("Safe(%q) = %q", text, got)
		}
	}
}

func TestLabelsStayInsideTheirQuotes(t *testing.T) {
	const text = "a\"];\n<b>&lt;`%%\\"
	p := &plan.Plan{Steps: []plan.Step{
		{ID: text, Action: plan.Gate, Title: text},
		{ID: "b", Action: plan.Gate, Title: "b" + unruly, After: []plan.Edge{{Step: text, Reason: text}}},
	}}
	for graph, label := range map[string]string{
		Dot(p):     `"a\"];\\n<b>&amp;lt;` + "`" + `%%\\"`,
		Mermaid(p): `"a#34;#93;#59;#92;n#60;b#62;#38;lt#59;#96;#37;#37;#92;"`,
	} {
		requireSafe(t, graph)
		if strings.Count(graph, label) != 2 {
			t.Errorf("want %s on a node and an edge of:\n%s", label, graph)
		}
	}
}
