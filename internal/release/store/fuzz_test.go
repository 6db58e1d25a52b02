package store

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/plan"
)

// A record is refused, or it is saved again with nothing lost.
func FuzzRecord(f *testing.F) {
	f.Add("1", []byte(`{"release":{"name":"a"},"revisions":[{"number":1,"state":"succeeded","started":"2026-01-01T00:00:00Z","manifest":"a-1","packs":["b-1"]}],
		"inventory":[{"ref":{"kind":"Secret","name":"a"},"version":"v1","uid":"1","replicas":2,"content":{"digest":"a","pack":"b-1"}}],"runtimeKinds":["A.example.com"]}`))
	f.Add("2", []byte(`{"revisions":[]}`))
	f.Fuzz(func(t *testing.T, format string, text []byte) {
		packed, err := blob.Compress(text)
		if err != nil || len(text) > maxInline/8 { // A larger one would be stored in chunks.
			t.Skip()
		}
		s := New(nil, plan.Release{Namespace: "a", Name: "a"})
		for _, stored := range [][]byte{text, packed} {
			head := &corev1.Secret{Data: map[string][]byte{blob.FormatKey: []byte(format), recordKey: stored, summaryKey: text}}
			head.Annotations = map[string]string{outlineAnnotation: string(text)}
			_, _ = s.summarize(t.Context(), head)
			if outlineOf(s.release, head).Latest() == nil {
				t.Fatal("the outline has no revision")
			}
			rec, err := s.decode(t.Context(), head)
			if err != nil {
				continue
			}
			if _, _, _ = rec.Installed(), rec.LastStored(), blobsOf(rec); rec.Find(rec.Latest().Number) == nil {
				t.Fatal("the latest revision is not found")
			}
			if head, err = s.encode(t.Context(), rec); err != nil {
				t.Fatalf("it was read, and cannot be saved: %v", err)
			}
			again, err := s.decode(t.Context(), head)
			before, _ := json.Marshal(rec)
			if after, _ := json.Marshal(again); err != nil || string(before) != string(after) {
				t.Fatalf("%s became %s, %v", before, after, err)
			}
			if summary, err := summaryOf(head); err != nil || summary.Revision.Number != rec.Latest().Number {
				t.Fatalf("got the summary %+v, %v", summary, err)
			}
		}
	})
}
