package crds_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

const versionNames = "{.spec.versions[*].name}"

// selectable returns the CRD of Things in which these versions can be selected by size.
func selectable(crd e2e.Object, versions ...int) e2e.Object {
	crd = crd.DeepCopy()
	for _, i := range versions {
		version := crd.Object["spec"].(map[string]any)["versions"].([]any)[i].(map[string]any)
		version["selectableFields"] = []any{map[string]any{"jsonPath": ".spec.size"}}
	}
	return crd
}

func TestASelectableFieldStaysSelectableAtEveryStage(t *testing.T) {
	sandboxtest.Since(t, "1.31")
	s := e2e.NewScene(t)
	old, next := s.Things(e2e.Coloured, "v1alpha1"), selectable(s.Things(e2e.Sized, "v1"), 0)
	s.Apply(old)
	s.Kube.Apply(s.ThingAt("v1alpha1", "a", "size: 1"), s.ThingAt("v1alpha1", "b", "size: 2"))
	s.After(plan.Widen, func() {
		things := s.AsAdministrator().Dynamic.Resource(schema.GroupVersionResource{Group: s.Group, Version: "v1", Resource: "things"})
		list, err := things.List(t.Context(), metav1.ListOptions{FieldSelector: "spec.size=2"})
		if err != nil || len(list.Items) != 1 {
			t.Errorf("selecting by size in the wide CRD gives %v, %v", list, err)
		}
	})
	e := s.Apply(next)
	s.Options.OnEvent = nil
	if text := e.String(); strings.Contains(text, string(code.NotFenced)) {
		t.Errorf("the CRD was not fenced: %s", text)
	}
	s.Has(next, versionNames, "v1")
	s.Steady(next)
	s.Rollback(1).Is(plan.Done)
	s.Has(old, versionNames, "v1alpha1")
	s.Has(s.ThingAt("v1alpha1", "b", ""), "{.spec.size}", "2")
}

func TestARunGoesOnFromAStageThatHasAPlaceholderVersion(t *testing.T) {
	sandboxtest.Since(t, "1.31")
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Coloured, "v1alpha1"))
	s.Kube.Apply(s.ThingAt("v1alpha1", "a", "size: 1"))
	next := []any{selectable(s.Things(e2e.Sized, "v1"), 0), s.Thing("own", "size: 2")}
	s.KillAt("/things/own", next...)
	s.Has(s.Things(""), versionNames, "v1 v1alpha1 dunnage-placeholder")
	if e := s.Apply(next...); strings.Contains(fmt.Sprint(e.Plan.Steps), "placeholder") {
		t.Errorf("the plan mentions the placeholder: %v", e.Plan.Steps)
	}
	s.Has(s.Things(""), versionNames, "v1")
	s.Has(s.Thing("a", ""), "{.spec.size}", "1")
}

func TestAFenceMaySetApartVersionsThatShareTheirSelectableFields(t *testing.T) {
	sandboxtest.Since(t, "1.31")
	s := e2e.NewScene(t)
	things := func(properties string) e2e.Object {
		crd := selectable(s.Things(properties, "v1alpha1", "v1"), 0, 1)
		crd.Object["spec"].(map[string]any)["versions"].([]any)[0].(map[string]any)["served"] = false
		return crd
	}
	s.Apply(things(e2e.Coloured))
	for _, f := range s.Apply(things(e2e.Sized)).AllFindings() {
		if f.Code == code.NotFenced {
			t.Error(f.Summary)
		}
	}
	s.Has(things(""), versionNames, "v1alpha1 v1")
}

func TestAStageThatTheServerWouldRefuseStopsThePlan(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Coloured), s.Settings("settings", "1"))
	// As a server of another version might, this one takes the bundle's CRD as a new one, and refuses the bridge.
	refusal := apierrors.NewInvalid(schema.GroupKind{Kind: e2e.CRDKind}, "things", field.ErrorList{field.Forbidden(field.NewPath("spec"), "too wide")})
	s.FailWith(refusal, func(r *http.Request) bool { return r.Method == http.MethodPut && e2e.WritesCRD(r.URL.Path) })
	e := s.Try(s.Things(e2e.Sized), s.Settings("settings", "2")).Is(plan.Refused).Finds(plan.Error, code.InvalidObject, "step widen", "too wide")
	if len(e.Writes) > 0 {
		t.Errorf("it wrote %v", e.Writes)
	}
}

func TestACRDGainsAWebhookWhileAControllerSetsItUp(t *testing.T) {
	s := e2e.NewScene(t)
	open := s.Things("options: {x-kubernetes-preserve-unknown-fields: true}")
	s.Apply(open)
	// The bridge cannot have the default, since options may still be of any type. The CA is a placeholder.
	next := e2e.With(s.Things("options: {type: object, properties: {speed: {type: integer, default: 3}}}"), "spec/conversion",
		s.One(`{apiVersion: v1, kind: Part, value: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
  clientConfig: {caBundle: Cg==, service: {namespace: $NS, name: converter}}}}}`).Object["value"])
	s.OnRequest(func(r *http.Request) error {
		// The run asks discovery between its write of the bridge and its claim. The patch fails until there is a webhook.
		if r.URL.Path != "/apis/"+s.Group+"/v1" {
			return nil
		}
		path := []byte(`[{"op":"add","path":"/spec/conversion/webhook/clientConfig/service/path","value":"/convert"}]`)
		_, _ = s.AsAdministrator().CRDs.Patch(t.Context(), open.GetName(), types.JSONPatchType, path, metav1.PatchOptions{FieldManager: "webhook"})
		return nil
	})
	s.Apply(next)
	s.OnRequest(nil)
	s.Has(next, "{.spec.conversion.webhook.clientConfig.service.path}", "/convert")
	s.Steady(next)
}
