package migrate_test

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// widgets returns a scene with the CRD of Widget in version 1, and no operator yet.
func widgets(t *testing.T) (scene, *fixture.Fixture) {
	s := scene{kindtest.New(t), t}
	f := fixture.New(s.Group, s.Namespace)
	s.Apply(f.Operator(fixture.Options{})[0])
	return s, f
}

func TestOwnershipFollowsFieldsThatAWebhookRenames(t *testing.T) {
	s, f := widgets(t)
	widget := f.Widget("a", fixture.V1alpha1, 3)
	s.Apply(widget)
	_, err := s.Cluster.Dynamic.Resource(f.Widgets(fixture.V1alpha1)).Namespace(s.Namespace).
		Patch(t.Context(), "a", types.MergePatchType, []byte(`{"spec":{"colour":"red"}}`), metav1.PatchOptions{FieldManager: "painter"})
	s.Check(err)
	s.RollOut(f, fixture.Options{Version: 2})
	s.Await(f.Widget("a", fixture.V1, 0), "{.status.conditions[0].status}", "True")

	_, err = migrate.Run(t.Context(), s.Cluster, f.WidgetCRDName(), migrate.Options{})
	s.Check(err)
	s.RollOut(f, fixture.Options{Version: 2, OnlyV1: true})
	widget = f.Widget("a", fixture.V1, 0)
	s.Await(widget, "{.spec}", `{"color":"red","dimensions":{"size":3}}`)

	// An apply that leaves out both fields removes its own, and not the painter's.
	widget.Object["spec"] = map[string]any{}
	s.Check(s.TryApply(widget))
	s.Await(widget, "{.spec.color}/{.spec.dimensions.size}", "red/")
	_, err = s.Cluster.Dynamic.Resource(f.Widgets(fixture.V1)).Namespace(s.Namespace).Apply(t.Context(), "a", f.Widget("a", fixture.V1, 1), metav1.ApplyOptions{FieldManager: "test"})
	s.WantError(err, `conflict with "painter"`, ".spec.color")
}

func TestAdmissionThatDeniesOrChangesIsReportedFirst(t *testing.T) {
	s, f := widgets(t)
	s.Apply(f.Widget("good", fixture.V1alpha1, 1), f.Widget("bad", fixture.V1alpha1, -1))
	// With the finalizer on them already, the operator has no cause to send them through admission.
	for _, name := range []string{"good", "bad"} {
		_, err := s.Cluster.Dynamic.Resource(f.Widgets(fixture.V1alpha1)).Namespace(s.Namespace).
			Patch(t.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"finalizers":[%q]}}`, f.Finalizer()), metav1.PatchOptions{})
		s.Check(err)
	}
	s.RollOut(f, fixture.Options{Version: 2, Webhooks: true})
	var findings plan.Findings
	sandboxtest.Eventually(t, func() (err error) {
		if _, findings, err = migrate.Check(t.Context(), s.readOnly(), s.CRD(f.WidgetCRDName())); err == nil && len(findings) != 2 {
			err = fmt.Errorf("found %+v", findings)
		}
		return err
	})
	if got := findings[1]; got.Code != code.RewriteChanges || got.Severity != plan.Warning || !strings.Contains(got.Details[0], "good: metadata.annotations."+f.Mark()) {
		t.Errorf("found %+v", got)
	}
	_, err := migrate.Run(t.Context(), s.readOnly(), f.WidgetCRDName(), migrate.Options{})
	s.wantFailure(err, code.RewriteDenied, true)
	s.WantError(err, "1 of 2 objects", "/bad", "size must not be negative")

	s.Apply(f.Widget("bad", fixture.V1, 1))
	_, err = migrate.Run(t.Context(), s.Cluster, f.WidgetCRDName(), migrate.Options{})
	s.Check(err)
	s.wantStored(f.WidgetCRDName(), fixture.V1)
	s.DeleteCRD(f.WidgetCRDName())
}

func TestADeadConversionWebhookTrimsNothing(t *testing.T) {
	s, f := widgets(t)
	s.Apply(f.Widget("a", fixture.V1alpha1, 1))
	s.RollOut(f, fixture.Options{Version: 2, ScaledToZero: true})
	_, err := migrate.Run(t.Context(), s.readOnly(), f.WidgetCRDName(), migrate.Options{})
	if s.wantFailure(err, code.RewriteFailed, true); !kube.WebhookDown(err) {
		t.Errorf("got %v", err)
	}
	s.wantStored(f.WidgetCRDName(), fixture.V1alpha1, fixture.V1)
}
