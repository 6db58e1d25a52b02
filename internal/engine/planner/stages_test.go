package planner_test

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/plan"
)

func TestNoStageChangesItsInput(t *testing.T) {
	settings := bundle.Ref{Kind: "ConfigMap", Namespace: "shop", Name: "a"}
	installed := append(widgetOperator(), crd("Widget", "", "v1"), object("Widget", "a", ""), object("ConfigMap", "a", "data: {a: b}"))
	for name, c := range map[string]scene{
		"a status that is a field like any other": {wanted: []string{crd("Widget", ""), object("Widget", "a", "status: {size: 1}")}},
		"an update that changes nothing": {
			installed: installed, wanted: installed, verdicts: model.Verdicts{ByRef: map[bundle.Ref]model.Verdict{settings: {NoOp: true}}},
		},
		"a new version and a prune": {installed: installed, wanted: append(widgetOperator(), crd("Widget", converted, "v2"))},
		"a delete":                  {installed: installed, deletes: true, Policy: model.Policy{RemoveCRDs: true}},
	} {
		c.check = func(input any, stage func()) {
			before, err := json.Marshal(input)
			if err != nil {
				t.Fatal(err)
			}
			stage()
			if after, _ := json.Marshal(input); !bytes.Equal(before, after) {
				t.Errorf("%s: a stage has changed its input from\n%s\nto\n%s", name, before, after)
			}
		}
		c.plan(t)
	}
}

// The walk deletes hooks that no plan can name as targets, and the release's objects must outlive those too.
func TestAPlanWithNoTargetsSaysWhatMustStay(t *testing.T) {
	install := scene{wanted: []string{object("ConfigMap", "a", "")}, Policy: model.Policy{KeepVolumes: true}}
	got := planner.Order(install.decide(t, parse(t, install.wanted))).Destruction
	if len(got.Targets) > 0 || !got.KeepVolumes || !got.Stays.Has(bundle.Ref{Kind: "ConfigMap", Namespace: "shop", Name: "a"}) {
		t.Errorf("got %+v, want no targets, and the ConfigMap and the volumes to stay", got)
	}
}

func TestAStepCarriesItsPermissions(t *testing.T) {
	settings, changed := object("ConfigMap", "a", "data: {a: b}"), object("ConfigMap", "a", "data: {a: c}")
	for name, c := range map[string]struct {
		scene
		want string
	}{
		"a create, and its rollback": {scene{wanted: []string{settings}}, "patch,create configmaps; delete configmaps"},
		"a create with no rollback":  {scene{wanted: []string{settings}, Mode: model.Mode{NoRollback: true}}, "patch,create configmaps"},
		"an update":                  {scene{installed: []string{settings}, wanted: []string{changed}}, "patch configmaps"},
		"a delete":                   {scene{installed: []string{settings}, deletes: true}, "delete configmaps"},
	} {
		var got []string
		for _, p := range planner.Order(c.decide(t, parse(t, c.wanted))).Permissions("") {
			if p.Item != nil {
				got = append(got, strings.Join(p.Verbs, ",")+" "+p.Resource)
			}
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestPlanningAfterAnotherPlan(t *testing.T) {
	after := func(first scene) model.Expected {
		return planner.Order(first.decide(t, parse(t, first.wanted))).Leaves()
	}
	asAnother := func(first scene) model.Expected {
		other := plan.Release{Namespace: "shop", Name: "other"}
		served, _, _ := clusterOf(t, nil)
		desired := planner.ResolveBundle(&bundle.Bundle{Objects: parse(t, first.wanted)}, other, served)
		return planner.Order(planner.Decide(desired, &model.Observed{})).Leaves()
	}
	settings := []string{object("ConfigMap", "a", "")}
	widget, definition := []string{object("Widget", "a", "")}, []string{crd("Widget", "")}
	for name, c := range map[string]struct {
		scene
		want []string
	}{
		"nothing provides the kind": {scene{wanted: widget}, []string{"error[unknown-kind]"}},
		"an earlier plan does":      {scene{wanted: widget, expected: after(scene{wanted: definition})}, nil},
		"it serves another version": {
			scene{wanted: widget, expected: after(scene{wanted: []string{crd("Widget", "", "v2")}})}, []string{"error[unknown-kind]"},
		},
		"it takes the version away": {
			scene{wanted: widget, others: definition, expected: after(scene{installed: definition, wanted: []string{crd("Widget", "", "v2")}})},
			[]string{"error[unknown-kind]"},
		},
		"it creates the same object": {
			scene{wanted: settings, expected: asAnother(scene{wanted: settings})}, []string{"error[not-ours]"},
		},
		"it ships a CRD in conflict": {
			scene{wanted: definition, expected: asAnother(scene{wanted: []string{crd("Widget", "", "v2")}})}, []string{"error[crd-conflict]"},
		},
		"it deletes the CRD": {
			scene{wanted: widget, others: definition,
				expected: after(scene{installed: definition, deletes: true, Policy: model.Policy{RemoveCRDs: true}})},
			[]string{"error[unknown-kind]"},
		},
	} {
		if got := c.plan(t).verdicts(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}

	first := scene{wanted: append(widgetOperator(), crd("Widget", ""), webhook("widgets", ""))}
	scene{wanted: widget, expected: after(first)}.plan(t).expect(wait{"apply Widget/a", called, called})
}

func TestAMissingReleaseNamespaceIsCreatedFirst(t *testing.T) {
	install := scene{wanted: []string{object("ConfigMap", "a", "")}, noNamespace: true}
	install.plan(t).expect(wait{"apply ConfigMap/a", "apply Namespace/shop", "its namespace"})
}
