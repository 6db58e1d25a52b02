package printable

import (
	"strings"
	"testing"
)

func FuzzBlockWriter(f *testing.F) {
	for _, text := range []string{
		"", "plain text", "No", "null", "nothing", "1.5", "1:30", "-x", "- x", "a: b", "it's #1", "end:", "end ", "a,[b]", "=", "---", "é", "😀",
		"one\ntwo", "one\n\n  two\n", "one\n\n", "one \ntwo", "\none", "# one\ntwo", "a\tb", "a\u00a0", "a\u202eb", "\xff", "key10", "key9", "Key_",
		strings.Repeat("long ", 40) + "key",
	} {
		f.Add("key", text, 1.5)
		f.Add(text, "value", 1e21)
	}
	f.Fuzz(func(t *testing.T, key, text string, number float64) {
		fields := map[string]any{key: text, "key2": []any{}}
		tree := map[string]any{"fields": fields, "list": []any{text, []any{fields, text}, map[string]any{}, nil, true, int64(-3), number}}
		want, err := encode(tree)
		if err != nil {
			t.Fatal(err)
		}
		var got strings.Builder
		if err := Document(&got, "", tree); err != nil || got.String() != want {
			t.Fatalf("got\n%s\nand %v; the library writes\n%s", &got, err, want)
		}
	})
}
