package read

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/object/fields"
)

func TestAHugeConfigMapFitsAPage(t *testing.T) {
	configMap := func(word string) *unstructured.Unstructured {
		return &unstructured.Unstructured{Object: map[string]any{"kind": "ConfigMap", "data": map[string]any{
			"all-lines": strings.Repeat(word+" line\n", 10000),
			"last-line": strings.Repeat("same line\n", 10000) + word + "\n",
			"one-line":  strings.Repeat("same ", 20000) + word,
		}}}
	}
	got := fitted(fields.Diff(configMap("old"), configMap("new")), nil)
	if size := len(fmt.Sprint(got)); size > maxPatch || len(got) != 3 {
		t.Fatalf("%d changes have %d bytes", len(got), size)
	}
	for i, want := range []string{" more lines;", "-old\n+new\n", "same new"} {
		if !strings.Contains(fmt.Sprint(got[i]), want) {
			t.Errorf("%s lacks %q: %.500v", got[i].Field, want, got[i])
		}
	}
}
