package planner_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/planner"
)

// medley sets off every rule of order, and some against each other.
func medley() []string {
	return slices.Concat(operator("operator", "example.com", "widgets", mounting("tls")), registrar(), []string{
		object("Namespace", "shop", ""), crd("Widget", converted, "v1", "v2"), crd("Widget", converted, "v1", "v2"), crd("Certificate", ""), crd("Issuer", ""),
		webhook("'*'", ""), object("Widget", "a", ""), finalized(object("Widget", "b", "")), object("Gadget", "a", ""), object("Gadget", "b", ""),
		object("Certificate", "serving", "spec: {secretName: tls, issuerRef: {name: own}, spareRef: {name: spare}}"),
		object("Issuer", "own", ""), object("Issuer", "spare", ""),
		annotated("argocd.argoproj.io/sync-wave: '-1'", object("Widget", "early", "")), annotated("argocd.argoproj.io/sync-wave: '1'", deployment("late", "")),
		annotated("config.kubernetes.io/depends-on: apps/namespaces/shop/Deployment/late", object("ConfigMap", "a", "")),
		job("a", "helm.sh/hook: 'pre-install,pre-upgrade'"), job("b", "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded"),
		job("b", "helm.sh/hook: post-install"), job("c", "helm.sh/hook: 'post-install,post-upgrade'"),
	})
}

func TestThePlanIgnoresTheOrderOfTheInput(t *testing.T) {
	all, planned := parse(t, medley()), 0
	scenes := []scene{{}, {Policy: model.Policy{NoWait: true}},
		{installed: append(widgetOperator(), crd("Widget", "", "v1", "v0"), object("Widget", "old", ""), object("ConfigMap", "old", ""))}}
	crdtest.Check(t, 100, func(rt *rapid.T) {
		c := rapid.SampledFrom(scenes).Draw(rt, "scene")
		shuffled := rapid.Permutation(all).Draw(rt, "order")[rapid.IntRange(0, 8).Draw(rt, "left out"):]
		listed := slices.SortedFunc(slices.Values(shuffled), func(a, b bundle.Object) int { return a.Origin.Line - b.Origin.Line })
		want, got := c.planFor(t, listed), c.planFor(t, shuffled)
		if !reflect.DeepEqual(got.Plan, want.Plan) {
			rt.Fatalf("shuffled:%s\n\nas listed:%s", got, want)
		}
		if slices.Contains(got.verdicts(), "error[cycle]") {
			rt.Fatalf("no annotation asks for a cycle:%s", got)
		}
		if !got.Findings.Refused() {
			planned++
		}
	})
	if planned == 0 {
		t.Error("every bundle was refused")
	}
	if !reflect.DeepEqual(unwrapped(all), unwrapped(parse(t, medley()))) {
		t.Error("the planner changed the bundle's objects")
	}
}

func unwrapped(objects []bundle.Object) (contents []map[string]any) {
	for _, object := range objects {
		contents = append(contents, object.Object)
	}
	return contents
}

func TestRenderIgnoresTheOrderOfTheInput(t *testing.T) {
	all := parse(t, medley())
	want, findings := planner.Render(&bundle.Bundle{Objects: all}, "shop")
	if findings.Refused() || len(want) != len(all)-1 {
		t.Fatalf("got %d of %d objects, of which two are the same: %+v", len(want), len(all), findings)
	}
	crdtest.Check(t, 100, func(rt *rapid.T) {
		got, _ := planner.Render(&bundle.Bundle{Objects: rapid.Permutation(all).Draw(rt, "order")}, "shop")
		if !reflect.DeepEqual(got, want) {
			rt.Fatalf("got %v, want %v", unwrapped(got), unwrapped(want))
		}
	})
}

// large has n of each thing that many others wait for.
func large(n int) []string {
	objects := append(widgetOperator(), object("Namespace", "shop", ""), crd("Widget", converted, "v1", "v2"), webhook("widgets", ""))
	for i := range n {
		name := fmt.Sprint("n", i)
		objects = append(objects, crd(fmt.Sprint("Kind", i), ""), deployment(name, mounting(name)), object("ServiceAccount", name, ""), object("Secret", name, ""),
			annotated(fmt.Sprintf("argocd.argoproj.io/sync-wave: '%d'", i%3), object("Widget", name, "")),
			job(name, "helm.sh/hook: "+[]string{"pre-install", "post-install"}[i%2]))
	}
	return objects
}

func TestTheNumberOfEdgesIsLinear(t *testing.T) {
	for name, of := range map[string]func([]string) scene{
		"install": func(objects []string) scene { return scene{wanted: objects} },
		"many controllers of one kind": func(objects []string) scene {
			return scene{wanted: replaced(objects, "serviceAccountName: ", "serviceAccountName: operator, hostname: ")}
		},
		"delete": func(objects []string) scene {
			return scene{deletes: true, installed: objects, Policy: model.Policy{RemoveCRDs: true}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			perObject := func(n int) float64 {
				objects, edges := large(n), 0
				p := of(objects).plan(t)
				p.expect()
				for _, step := range p.Steps {
					edges += len(step.After)
				}
				return float64(edges) / float64(len(objects))
			}
			if few, many := perObject(50), perObject(500); few < 1 || many > 1.1*few {
				t.Errorf("%.1f edges for each of 300 objects, and %.1f for each of 3,000", few, many)
			}
		})
	}
}
