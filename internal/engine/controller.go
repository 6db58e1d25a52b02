package engine

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

type controllerKey struct{}

// OnBehalfOf marks the runs of a context as a controller's, for one of its objects. The record keeps
// that object, and others' runs are refused while it exists and its spec.suspend is not true.
func OnBehalfOf(ctx context.Context, object *corev1.ObjectReference) context.Context {
	return context.WithValue(ctx, controllerKey{}, object)
}

// checkController keeps a run from fighting the controller that the record names.
func (r *Release) checkController(ctx context.Context, d *model.Desired) (plan.Findings, error) {
	r.controllerGone = false
	if d.Record == nil || d.Record.Controller == nil || d.MustFinish {
		return nil, nil
	}
	ref := refOf(d.Record.Controller)
	if d.Controller != nil && refOf(d.Controller) == ref {
		return nil, nil
	}
	var live *unstructured.Unstructured
	err := d.Catalog.Down[ref.Group]
	if kind, served := d.Catalog.Kinds[ref.GroupKind()]; served {
		live, err = r.c.Get(ctx, kind.Resource(), ref.Namespace, ref.Name)
	}
	f := plan.Finding{Severity: plan.Error, Code: code.Controlled, Ref: ref, Summary: "keeps this release, and its controller would undo the run", Hint: wayOut(ref)}
	switch {
	case apierrors.IsForbidden(err):
		f.Details = []string{"whether it is suspended or gone is not known: " + err.Error()}
	case err != nil:
		return nil, fmt.Errorf("read %s, which keeps the release: %w", ref, err)
	case live == nil:
		r.controllerGone = true
		return nil, nil
	default:
		if suspended(live) && d.Controller == nil {
			f.Severity, f.Summary, f.Hint = plan.Warning, "is suspended; once it is resumed, its controller returns the release to what it says", ""
		}
	}
	if d.Preview {
		f.Severity = plan.Warning
	}
	return plan.Findings{f}, nil
}

// suspended reads a Release, or a BundleDeployment, which has such settings in its config.
func suspended(object *unstructured.Unstructured) bool {
	own, _, _ := unstructured.NestedBool(object.Object, "spec", "suspend")
	configured, _, _ := unstructured.NestedBool(object.Object, "spec", "config", "suspend")
	return own || configured
}

func refOf(object *corev1.ObjectReference) bundle.Ref {
	return bundle.Ref{Group: object.GroupVersionKind().Group, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}
}

func wayOut(ref bundle.Ref) string {
	if ref.Group != v1.Group {
		return "Change or delete that object instead, or set its spec.config.suspend"
	}
	return fmt.Sprintf(`Change that object, or delete it with spec.deletion.policy: Keep, or suspend it: kubectl patch %s.%s %s -n %s --type merge -p '{"spec":{"suspend":true}}'`,
		strings.ToLower(ref.Kind), ref.Group, ref.Name, ref.Namespace)
}
