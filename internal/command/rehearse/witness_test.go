package rehearse

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/test/fixture"
)

func TestAnOperatorsSpellingIsNoLoss(t *testing.T) {
	kiln := func(generation int, spec string) *unstructured.Unstructured {
		return fixture.Objects(fmt.Sprintf(
			"{apiVersion: example.com/v1, kind: Kiln, metadata: {name: a, generation: %d}, spec: {size: 1, %s}}", generation, spec))[0]
	}
	for name, c := range map[string]struct {
		given, now string
		generation int
		lost       string
	}{
		"other spellings":             {"firing: 90m, cpu: 0.5, version: v1.2.0", "firing: 1h30m0s, cpu: 500m, version: 1.2.0", 2, ""},
		"zero values are left out":    {"paused: false, vents: [], door: {gap: 0}", "", 2, ""},
		"a zero value is pruned":      {"paused: false", "", 1, "spec.paused"},
		"a default replaces a zero":   {"lit: false", "lit: true", 2, "spec.lit"},
		"another duration":            {"firing: 90m", "firing: 1h0m0s", 2, "spec.firing"},
		"a map with a value has gone": {"door: {gap: 3}", "", 2, "spec.door.gap"},
	} {
		given := kiln(1, c.given)
		w := newWitness(bundle.Object{Unstructured: given}, given, schema.GroupVersionResource{Group: "example.com", Resource: "kilns"})
		if lost := strings.Join(w.lost(kiln(c.generation, c.now)), " "); lost != c.lost {
			t.Errorf("%s: lost %q, want %q", name, lost, c.lost)
		}
	}
}
