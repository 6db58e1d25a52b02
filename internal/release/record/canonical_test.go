package record

import (
	"bytes"
	"encoding/json"
	"math"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Stored digests are those of json.Marshal's bytes.
func FuzzCanonical(f *testing.F) {
	for _, text := range []string{"", "plain", "a \"b\"\nc", `a\b`, "<a>&b\n", "é\u2028\x7f", "\xff\x00\t\b"} {
		f.Add(text, 1e21)
	}
	f.Add("not a number", math.NaN())
	f.Fuzz(func(t *testing.T, text string, number float64) {
		object := &unstructured.Unstructured{Object: map[string]any{
			text: text, "b": []any{nil, true, int64(-7), number, 3, []string{text}},
			"a": map[string]any{"empty": []any{}, "nil": []any(nil), "none": map[string]any(nil), "": map[string]any{}},
		}}
		want, wantErr := json.Marshal(object.Object)
		got, err := Canonical(object)
		if !bytes.Equal(got, want) || (err == nil) != (wantErr == nil) {
			t.Fatalf("got %s and %v, want %s and %v", got, err, want, wantErr)
		}
		wantDigest := Sum(want)
		if wantErr != nil {
			wantDigest = ""
		}
		if digest := Digest(object); digest != wantDigest {
			t.Fatalf("the digest is %q, want %q", digest, wantDigest)
		}
	})
}
