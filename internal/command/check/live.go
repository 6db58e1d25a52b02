package check

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/scan"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Live says what the bundle's CRDs would do to the objects that a cluster has
// stored, whoever installed them. It gets those CRDs, and lists the objects of
// each that narrows. It may run for several clusters at once.
func (s *Subject) Live(ctx context.Context, c *kube.Cluster) (Comparison, error) {
	parts, err := kube.Map(ctx, s.crds, func(d *definition) (Comparison, error) { return s.live(ctx, c, d) })
	result := Comparison{CRDs: []CRDChange{}}
	for _, part := range parts {
		result.CRDs, result.Findings = append(result.CRDs, part.CRDs...), append(result.Findings, part.Findings...)
	}
	return result, err
}

func (s *Subject) live(ctx context.Context, c *kube.Cluster, d *definition) (Comparison, error) {
	live, err := c.CRD(ctx, d.Ref.Name)
	if apierrors.IsNotFound(err) {
		return Comparison{CRDs: []CRDChange{{Name: d.Ref.Name, Effect: Added}}}, nil
	} else if err != nil {
		return Comparison{}, fmt.Errorf("read CRD %s: %w", d.Ref.Name, err)
	}
	target := fields.KeepInjectedCA(d.CRD, live)
	change, findings := compare(live, target, d)
	for i := range findings {
		if f := &findings[i]; f.Code == code.StoredVersionRemoved && meta.Managed(live) {
			f.Severity, f.Hint = plan.Warning, "Dunnage manages this CRD, and dunnage apply migrates them"
		}
	}
	if !change.risky() || !meta.Established(live) {
		return Comparison{[]CRDChange{change}, findings}, nil
	}
	// Another installer changes the CRD in one step, and leaves each object in the version that it is in.
	managed := meta.Managed(live)
	report, err := scan.Run(ctx, c, live, target, scan.Options{
		Project: s.projection(live, target), Rewrites: managed && crdschema.Rewrites(live, target),
	})
	switch {
	case apierrors.IsForbidden(err):
		findings = append(findings, d.Finding(plan.Error, code.Forbidden,
			"its stored objects cannot be checked: "+err.Error(), "Use an account that may list them in all namespaces"))
	case kube.WebhookDown(err):
		findings = append(findings, d.Finding(plan.Error, code.Unreadable,
			"its stored objects need a webhook that does not answer: "+err.Error(), "Bring its controller back, and check again"))
	case err != nil:
		return Comparison{}, err
	default:
		change.Objects = &report.Objects
		if change.Effect == Migrates && !managed && len(findings) == 0 && report.Objects > 0 {
			findings = plan.Findings{d.Finding(plan.Warning, code.CRDNarrows, d.needsRewrite(), "Change it with dunnage crds apply")}
		}
	}
	return Comparison{[]CRDChange{change}, slices.Concat(findings, d.at(report.Findings))}, nil
}

// projection returns a function that predicts a live custom resource after the upgrade, if the bundle contains it too.
// Its installer will remove the fields that it set and that the bundle no longer has, so those are not a loss.
func (s *Subject) projection(live, target *meta.CRD) func(*unstructured.Unstructured) *unstructured.Unstructured {
	converts := meta.ConversionWebhook(live) != nil || meta.ConversionWebhook(target) != nil
	return func(object *unstructured.Unstructured) *unstructured.Unstructured {
		item := s.desired.ByRef[bundle.Object{Unstructured: object}.Ref()]
		if item == nil || item.IsHook() {
			return object
		}
		if converts && item.Desired.GetAPIVersion() != object.GetAPIVersion() {
			return object // Only the conversion webhook knows how the fields of the two versions correspond.
		}
		entries := object.GetManagedFields()
		by := installer(entries)
		for i, e := range entries {
			if e.Manager == by {
				entries[i].Manager, entries[i].Operation = meta.Manager, metav1.ManagedFieldsOperationApply
			}
		}
		ours := object.DeepCopy()
		ours.SetManagedFields(entries)
		projected := fields.Predict(ours, item.Desired.Unstructured)
		projected.SetAPIVersion(object.GetAPIVersion())
		return projected
	}
}

// installer returns the field manager of the tool that installed an object. kubectl comes last: if another installer
// also manages the object, kubectl's fields are a user's own edit.
func installer(entries []metav1.ManagedFieldsEntry) string {
	known := []string{
		meta.Manager, "helm", "helm-controller", "kustomize-controller", "argocd-controller", "kubectl", "kubectl-client-side-apply",
	}
	for _, name := range known {
		if slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == name }) {
			return name
		}
	}
	return meta.Manager
}
