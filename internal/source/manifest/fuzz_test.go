package manifest

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf8"
)

func FuzzManifest(f *testing.F) {
	f.Add([]byte("# a\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: &m\n  name: a\ndata:\n  <<: *m\n  b: |\n    text\n...\n"))
	f.Add([]byte(`{"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a"},"n":1.5}]}`))
	f.Add([]byte("a: {{ .Values.a }}\n---\n- [1, 1: 2]\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		parse := func(data []byte) (contents []any, refused bool) {
			objects, findings, err := Parse(t.Context(), []File{{Name: "a.yaml", Data: data}})
			if err != nil {
				t.Fatal(err)
			}
			for _, finding := range findings {
				if finding.Code == "" || finding.Summary == "" || finding.Origin.Line < 1 {
					t.Fatalf("a finding lacks its code, cause or line: %+v", finding)
				}
			}
			for _, object := range objects {
				if _, err := json.Marshal(object.DeepCopy().Object); err != nil || object.OriginOf("metadata.name").Line < 1 {
					t.Fatalf("%v has no line, or cannot be sent: %v", object.Object, err)
				}
				contents = append(contents, object.Object)
			}
			return contents, findings.Refused()
		}
		_ = CheckBounds(File{Data: data})
		clean, refused := parse(data)
		if !utf8.Valid(data) || bytes.ContainsAny(data, "\r\ufeff") {
			return
		}
		saved, refusedToo := parse(append([]byte(byteOrderMark), bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))...))
		if refused != refusedToo || !reflect.DeepEqual(clean, saved) {
			t.Fatalf("got %v, and with a BOM and CRLF %v", clean, saved)
		}
	})
}
