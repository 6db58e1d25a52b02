package schema

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"

	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
)

// The schemas here are any text, as a bundle may hold it, and the server would refuse most.
func FuzzCompare(f *testing.F) {
	const wide = `{"type":"object","properties":{"a":{"type":"array","items":{"type":"string","enum":["x","y"]}},"b":{"type":"integer","maximum":9,"default":1}}}`
	f.Add(`{"type":"object","required":["a"],"properties":{"a":{"type":"array","maxItems":2,"x-kubernetes-list-type":"set","items":{"type":"string","enum":["x"]}}}}`, wide, `{"a":["x"]}`)
	f.Add(wide, `{"type":"object","additionalProperties":{"x-kubernetes-int-or-string":true,"nullable":true},"x-kubernetes-validations":[{"rule":"true"}]}`, `{"b":2}`)
	f.Add(`{"type":"object","x-kubernetes-preserve-unknown-fields":true,"oneOf":[{"required":["a"]}]}`, `{"type":"string","pattern":"^a","format":"date"}`, `{"a":{"b":1.5}}`)
	// Schemas that say nothing of what is below them, each against each.
	open := []string{`{}`, `{"x-kubernetes-preserve-unknown-fields":true}`, `{"type":"object","x-kubernetes-preserve-unknown-fields":true}`,
		`{"type":"object","additionalProperties":true}`, `{"type":"array"}`, `{"type":"object","x-kubernetes-embedded-resource":true,"x-kubernetes-preserve-unknown-fields":true}`}
	for _, before := range open {
		for _, after := range open {
			f.Add(before, after, `{"a":[{"b":1}]}`)
		}
	}
	f.Fuzz(func(t *testing.T, before, after, value string) {
		var a, b props
		var spec any
		if json.Unmarshal([]byte(before), &a) != nil || json.Unmarshal([]byte(after), &b) != nil || utiljson.Unmarshal([]byte(value), &spec) != nil {
			return
		}
		from, to := crdtest.CRD(crdtest.WithSpec("v1", a)), crdtest.CRD(crdtest.WithSpec("v1", b))
		diff, covers := Compare(from, to), Covers(to, from)
		if same := Compare(from, from.DeepCopy()); !same.Empty() {
			t.Fatalf("a CRD differs from itself: %v", same.Changes)
		}
		for _, crd := range []CRD{from, to} {
			if problems, err := Refusals(t.Context(), crd, nil); err != nil || len(problems) > 0 {
				return
			}
		}
		safe := []CRD{mustBridge(t, from, to)}
		if !diff.Narrows() || covers {
			safe = append(safe, to)
		}
		obj, e := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}, mustEndpoint(t, from, "v1")
		obj.SetGroupVersionKind(crdtest.Widget("v1", "").GroupVersionKind())
		obj.SetName("a")
		if _, err := e.decode(obj.Object, false); err != nil || len(e.faults(context.Background(), obj.Object, false)) > 0 {
			return
		}
		for _, crd := range safe {
			takesAndKeeps(t, crd, "v1", sample{spec: a, objects: []*unstructured.Unstructured{obj}})
		}
	})
}

// The schemas here are valid, and close to each other.
func FuzzWidening(f *testing.F) {
	for seed := range byte(8) {
		draws := make([]byte, 16<<10)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(draws)
		f.Add(draws)
	}
	f.Fuzz(rapid.MakeFuzz(func(t *rapid.T) {
		a := drawSample(t, "v1", crdtest.Spec)
		b := a.changed(t, "v1")
		if !Compare(a.crd, b.crd).Narrows() || Covers(b.crd, a.crd) {
			takesAndKeeps(t, b.crd, "v1", a)
		}
		bridge := mustBridge(t, a.crd, b.crd)
		takesAndKeeps(t, bridge, "v1", a)
		takesAndKeeps(t, bridge, "v1", b)
	}))
}
