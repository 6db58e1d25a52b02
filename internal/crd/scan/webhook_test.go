package scan

import (
	"context"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

func without(crd *meta.CRD, version, field string) *meta.CRD {
	crd = crd.DeepCopy()
	delete(meta.Version(crd, version).Schema.OpenAPIV3Schema.Properties["spec"].Properties, field)
	return crd
}

func TestThroughARealConversion(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	f, c := fixture.New(s.group, sandboxtest.Namespace(t)), sandboxtest.NewClient(t, sandboxtest.Config(t))
	crdOf := func(options fixture.Options) *meta.CRD { return must(crdschema.Parse(f.Operator(options)[0])) }
	first, second := crdOf(fixture.Options{}), crdOf(fixture.Options{Version: 2})

	s.install(first)
	c.Apply(f.Widget("old", fixture.V1alpha1, 1))
	expect(t, s.scan(second, Options{}).Findings,
		"unchecked not-scanned: what objects contain in v1 is up to a conversion webhook that does not run yet []")
	expect(t, s.scan(crdOf(fixture.Options{Version: 2, OnlyV1: true}), Options{}).Findings,
		"error field-in-use: the new schema drops spec.colour, which 1 of 1 objects set [old]",
		"error field-in-use: the new schema drops spec.size, which 1 of 1 objects set [old]")

	s.install(second)
	c.Apply(f.Operator(fixture.Options{Version: 2})[1:]...)
	c.Await(f.Widget("old", fixture.V1, 1), "{.spec.color}", "blue")
	c.Apply(f.Widget("new", fixture.V1, 2))
	expect(t, s.scan(first, Options{}).Findings)
	expect(t, s.scan(crdOf(fixture.Options{Version: 2, OnlyV1: true}), Options{}).Findings)
	expect(t, s.scan(without(first, fixture.V1alpha1, "colour"), Options{}).Findings,
		"error field-in-use: the new schema drops spec.colour, which 2 of 2 objects set [new old]")
	expect(t, s.scan(without(second, fixture.V1, "color"), Options{}).Findings,
		"error field-in-use: the new schema drops spec.color, which 2 of 2 objects set [new old]")
}

func TestWithAWebhookThatIsDown(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	v1, v2 := crdtest.V("v1", "a: {type: string}"), crdtest.V("v2", "b: {type: string}")
	s.install(crdtest.CRD(v1))
	s.add("v1", "a", "spec: {a: a}")
	both := crdtest.Converted(crdtest.CRD(v1, v2))
	s.install(both)
	t.Cleanup(func() {
		// The garbage collector would go on trying to list it.
		_ = s.CRDs.Delete(context.Background(), s.live.Name, metav1.DeleteOptions{})
	})

	expect(t, s.scan(crdtest.CRD(v1), Options{}).Findings)
	expect(t, s.scan(without(both, "v1", "a"), Options{}).Findings,
		"error field-in-use: the new schema drops spec.a, which 1 of 1 objects set [a]")
	if got := s.scan(without(both, "v2", "b"), Options{}).Findings; len(got) != 1 || got[0].Code != "not-scanned" || got.Refused() {
		t.Errorf("got %v", got)
	}
	if _, err := Run(t.Context(), s.Cluster, s.live, s.own(crdtest.CRD(v2)), Options{}); !kube.WebhookDown(err) {
		t.Errorf("got %v", err)
	}

	// Storage has moved, and no object has.
	s.install(crdtest.Converted(crdtest.CRD(v2, v1)))
	expect(t, s.scan(crdtest.CRD(v1), Options{}).Findings)
}
