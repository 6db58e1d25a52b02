package backup

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
)

func TestRetriesPushOutNeitherTheFirstNorTheLastBackupOfAReason(t *testing.T) {
	all, made := map[string]blob.Contents{}, 0
	run := func(aim string, reasons ...string) {
		made++
		for _, reason := range reasons {
			name := fmt.Sprintf("%02d-%s", made, reason)
			place, err := retentionAnnotations(t.Context(), nil, Request{ChangeID: aim, Reason: reason}, fmt.Sprint("run ", made))
			if err != nil {
				t.Fatal(err)
			}
			all[name] = blob.Contents{Head: &metav1.ObjectMeta{Annotations: place, Labels: map[string]string{meta.StoreOwnerLabel: name},
				CreationTimestamp: metav1.NewTime(time.Unix(int64(made), 0))}}
			for _, dropped := range surplus(all, name, 2) {
				delete(all, dropped)
			}
		}
	}
	want := func(names ...string) {
		t.Helper()
		if len(all) != len(names) || slices.ContainsFunc(names, func(name string) bool { return all[name].Head == nil }) {
			t.Fatalf("want %v, got %v", names, all)
		}
	}
	for range 3 {
		run("upgrade", "loss")
	}
	for range 20 {
		run("upgrade", "rewrite")
	}
	want("01-loss", "03-loss", "04-rewrite", "22-rewrite", "23-rewrite")
	run("another", "rewrite")
	want("01-loss", "03-loss", "04-rewrite", "23-rewrite", "24-rewrite")
	run("a third", "rewrite")
	want("24-rewrite", "25-rewrite")
}
