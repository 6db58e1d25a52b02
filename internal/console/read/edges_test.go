package read

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/plan"
)

func TestAGateIsLookedThroughOnlyWhileThatIsCheap(t *testing.T) {
	for n, want := range map[int]int{3: 9, 1000: 2000} {
		var steps []plan.Step
		gate := plan.Step{ID: "gate", Title: "sync wave 0"}
		for i := range n {
			id := fmt.Sprint("early", i)
			steps, gate.After = append(steps, plan.Step{ID: id, Ref: bundle.Ref{Name: id}}), append(gate.After, plan.Edge{Step: id, Reason: gate.Title})
		}
		steps = append(steps, gate)
		for i := range n {
			id := fmt.Sprint("late", i)
			steps = append(steps, plan.Step{ID: id, Ref: bundle.Ref{Name: id}, After: []plan.Edge{{Step: "gate", Reason: gate.Title}}})
		}
		if got := len(collapse(steps)); got != want {
			t.Errorf("%d objects on each side give %d edges, want %d", n, got, want)
		}
	}
}

func TestReferences(t *testing.T) {
	kinds := &catalog.Catalog{Kinds: map[schema.GroupKind]catalog.Kind{}}
	for _, name := range []string{"Secret", "Secret.other.io", "Repo.a.io", "App.a.io", "Issuer.a.io", "Issuer.b.io"} {
		kinds.Kinds[schema.ParseGroupKind(name)] = catalog.Kind{GroupKind: schema.ParseGroupKind(name), Namespaced: true}
	}
	for text, want := range map[string]string{
		"sourceRef: {kind: Repo, name: x, namespace: far}":    "Repo.a.io far/x;",
		"dependsOn: [{name: x}, {name: z}]":                   "App.a.io here/x;App.a.io here/z;",
		"env: [{valueFrom: {secretKeyRef: {name: x}}}]":       "Secret here/x;",
		"issuerRefs: [{kind: Issuer, group: b.io, name: x}]":  "Issuer.b.io here/x;",
		"issuerRef: {kind: Issuer, name: x}":                  "",
		"{port: {kind: Repo, name: x}, sourceRef: {name: 1}}": "",
	} {
		var spec any
		if err := yaml.Unmarshal([]byte(text), &spec); err != nil {
			t.Fatal(err)
		}
		r, got := references{from: bundle.Ref{Group: "a.io", Kind: "App", Namespace: "here"}, kinds: kinds}, ""
		r.walk("spec", "spec", spec)
		for _, l := range r.links {
			got += fmt.Sprintf("%s %s/%s;", l.Ref.GroupKind(), l.Ref.Namespace, l.Ref.Name)
		}
		if got != want {
			t.Errorf("%s: %q, want %q", text, got, want)
		}
	}
}
