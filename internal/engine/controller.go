package engine

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// checkController keeps a run from fighting the controller that the record names.
// It also reports whether that controller's object has been deleted, so that the record should no longer name it.
func (r *Release) checkController(ctx context.Context, d *model.Desired) (_ plan.Findings, gone bool, _ error) {
	if d.Record == nil || d.Record.Controller == nil || d.MustFinish {
		return nil, false, nil
	}
	ref := refOf(d.Record.Controller)
	if d.Controller != nil && refOf(d.Controller) == ref {
		return nil, false, nil
	}
	live, err := observe.Object(ctx, r.cluster, d.Catalog, ref)
	if kube.NotServed(err) {
		err = cmp.Or(r.replanAfterPause(ctx), err) // The object may exist in a version that discovery does not list yet.
	}
	f := plan.Finding{
		Severity: plan.Error, Code: code.Controlled, Ref: ref,
		Summary: "manages this release, and its controller would undo the run", Hint: controlledHint(ref),
	}
	switch {
	case apierrors.IsForbidden(err):
		f.Details = []string{"whether it is suspended or gone is not known: " + err.Error()}
	case err != nil:
		return nil, false, fmt.Errorf("read %s, which manages the release: %w", ref, err)
	case live == nil:
		return nil, true, nil
	case suspended(live) && d.Controller == nil:
		f.Severity, f.Hint = plan.Warning, ""
		f.Summary = "is suspended; once it is resumed, its controller returns the release to what it says"
	}
	if d.Preview {
		f.Severity = plan.Warning
	}
	return plan.Findings{f}, false, nil
}

// suspended reads spec.suspend of a Release, or spec.config.suspend of a BundleDeployment.
func suspended(object *unstructured.Unstructured) bool {
	own, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
	configured, _, _ := unstructured.NestedBool(object.Object, "spec", "config", "suspend")
	return own || configured
}

func refOf(object *corev1.ObjectReference) bundle.Ref {
	return bundle.Ref{Group: object.GroupVersionKind().Group, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
}

func controlledHint(ref bundle.Ref) string {
	if ref.Group != v1.Group {
		return "Change or delete that object instead, or set its spec.config.suspend"
	}
	suspend := fmt.Sprintf(`kubectl patch %s.%s %s -n %s --type merge -p '{"spec":{"suspend":true}}'`,
		strings.ToLower(ref.Kind), ref.Group, ref.Name, ref.Namespace)
	return "Change that object, or delete it with spec.deletion.policy: Keep, or suspend it: " + suspend
}
