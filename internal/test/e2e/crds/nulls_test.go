package crds_test

import (
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

const withOptionalFields = `size: {type: integer}, speed: {type: integer, default: 3}, note: {type: string, nullable: true, default: none},
  values: {type: object, x-kubernetes-preserve-unknown-fields: true}, tags: {type: object, additionalProperties: {type: string}},
  parts: {type: array, items: {type: object, properties: {name: {type: string}, count: {type: integer}}}}`

func TestANullInACustomResourceMeansAbsentUnlessTheCRDStoresIt(t *testing.T) {
	const unset = "size: null, speed: null, note: null, values: {a: null}, tags: {a.b: null, c: d}, parts: [{name: a, count: null}]"
	const stored = `{"note":null,"parts":[{"name":"a"}],"speed":3,"tags":{"c":"d"},"values":{"a":null}}`
	t.Run("with its CRD", func(t *testing.T) {
		s := e2e.NewScene(t)
		crd, hook := s.Things(withOptionalFields), e2e.Hook(s.Thing("hook", unset), "post-install", "0", "before-hook-creation")
		s.Apply(crd, s.Thing("a", unset+", unknown: null"), hook)
		s.Has(s.Thing("a", ""), "{.spec}", stored)
		s.Has(hook, "{.spec}", stored)
		s.Apply(crd, s.Thing("a", "size: 1, speed: 9, tags: {a.b: e}, parts: [{name: a, count: 1}]"))
		s.Apply(crd, s.Thing("a", unset))
		s.Has(s.Thing("a", ""), "{.spec}", stored)
		s.Steady(crd, s.Thing("a", unset))
	})
	t.Run("with a CRD that may not be read", func(t *testing.T) {
		s := e2e.NewScene(t)
		s.Kube.Apply(s.Things(withOptionalFields))
		s.AwaitKind("Thing")
		s.FailWith(apierrors.NewForbidden(meta.CRDs().GroupResource(), "", nil), func(r *http.Request) bool { return e2e.WritesCRD(r.URL.Path) })
		s.Apply(s.Thing("a", unset))
		s.Has(s.Thing("a", ""), "{.spec}", stored)
		s.Steady(s.Thing("a", unset))
	})
}

func TestANullInABuiltInObjectLeavesTheFieldToOthers(t *testing.T) {
	s := e2e.NewScene(t)
	app := func(image string) e2e.Object {
		return s.One(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {replicas: null, selector: {matchLabels: {app: app}},
  template: {metadata: {labels: {app: app}}, spec: {imagePullSecrets: [null], containers: [{name: main, image: %q, args: [a, null, b]}]}}}}`, image)
	}
	settings := s.One(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: $NS}, data: {key: null}}`)
	s.Apply(app("example.com/app:1"), settings)
	s.Has(settings, "{.data}", `{"key":""}`)
	_, err := s.Kube.Core.AppsV1().Deployments(s.Namespace).Patch(t.Context(), "app", types.MergePatchType,
		[]byte(`{"spec":{"replicas":2}}`), metav1.PatchOptions{FieldManager: "an-operator"})
	s.Check(err)
	s.Apply(app("example.com/app:2"), settings)
	s.Has(s.Deployment("app", ""), "{.spec.replicas} {..args}", `2 ["a","","b"]`)
}

func TestAFieldThatTheServerDropsIsNamedWhetherOrNotItsCRDIsThereYet(t *testing.T) {
	s := e2e.NewScene(t)
	crd := s.Things(`pods: {type: array, items: {type: object, properties: {metadata: {type: object}}}},
  open: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {known: {type: object, properties: {a: {type: string}}}}}`)
	for _, name := range []string{"with-the-crd", "later"} {
		thing := s.Thing(name, "pods: [{metadata: {labels: {a: b}}}], open: {kept: 1, known: {b: c}}")
		e := s.Apply(crd, thing)
		var fields []string
		for _, f := range e.Plan.Findings {
			if f.Code == code.FieldDropped && f.Severity == plan.Warning {
				fields = append(fields, f.Field)
			}
		}
		if got := strings.Join(fields, " "); got != "spec.open.known.b spec.pods[0].metadata.labels" {
			t.Errorf("%s: the plan warns of %q", name, got)
		}
		s.Has(thing, "{.spec}", `{"open":{"kept":1,"known":{}},"pods":[{"metadata":{}}]}`)
		s.Steady(crd, thing)
	}
	s.Try(crd, s.Thing("later", "pods: [{spec: {}}]")).Is(plan.Refused).Finds(plan.Error, code.InvalidObject, "spec.pods[0].spec")
}
