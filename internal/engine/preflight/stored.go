package preflight

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/crd/scan"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// scanAll judges the stored objects of each CRD that narrows.
func (k *checker) scanAll(ctx context.Context, items []*work.Item) error {
	found, err := kube.Map(ctx, items, func(item *work.Item) (plan.Findings, error) { return k.scan(ctx, item) })
	if err != nil {
		return err
	}
	for i, item := range items {
		findings := found[i]
		if k.GoingBack() && findings.Refused() {
			if err := planner.StayWide(k.State, item, findings); err != nil {
				return err
			}
			if findings = nil; len(item.Route.Stages) > 0 {
				if findings, err = k.scan(ctx, item); err != nil {
					return err
				}
			}
		}
		item.Route.Lossy = planner.Lossy(findings)
		k.Findings = append(k.Findings, findings...)
	}
	return nil
}

func (k *checker) scan(ctx context.Context, item *work.Item) (plan.Findings, error) {
	route := item.Route
	if !meta.Established(route.Live) || !route.Diff.Narrows() {
		return nil, nil
	}
	report, err := scan.Run(ctx, k.c, route.Live, item.Target, scan.Options{Project: planner.Projection(k.State, item), Rewrites: route.Rewrites})
	findings := report.Findings
	if route.Objects = report.Objects; err == nil && route.Rewrites && route.Objects > 0 {
		var denials plan.Findings
		check := migrate.Check
		if meta.Converter(route.Live) != nil {
			check = migrate.CheckAdmission // What the webhook loses is found below.
		}
		_, denials, err = check(ctx, k.c, route.Live)
		if k.Preview && kube.Unauthorised(err) {
			err, denials = nil, plan.Findings{item.Finding(plan.Unchecked, code.NotValidated, "you may not make a dry run of the rewrite of its objects", "")}
		}
		// Unless the objects migrate first, the rewrite meets the new webhooks and the bundle's new objects.
		later := !route.Early && (slices.ContainsFunc(k.chain.Webhooks, func(w *topology.Webhook) bool { return k.inFlux(w) }) || k.rewritesOwn(item))
		for _, f := range denials {
			if later && f.Severity == plan.Error {
				f.Severity, f.Summary = plan.Unchecked, f.Summary+" as things stand; it is tried again before the migration"
			}
			findings = append(findings, f)
		}
	}
	if err == nil {
		var losses plan.Findings
		losses, err = k.checkConversion(ctx, item)
		findings = append(findings, losses...)
	}
	switch {
	case kube.WebhookDown(err) && !route.Early:
		findings = append(findings, item.Finding(plan.Unchecked, code.NotScanned, "its stored objects cannot be checked until a webhook answers; they are, before it narrows: "+err.Error(), ""))
	case kube.WebhookDown(err):
		findings = append(findings, item.Finding(plan.Error, code.Unreadable, "its stored objects need a webhook that does not answer: "+err.Error(), "Bring its controller back, and run again"))
	case apierrors.IsForbidden(err):
		findings = append(findings, item.Finding(plan.Error, code.Forbidden, "its stored objects cannot be checked: "+err.Error(), "Use an account that may list and patch them in all namespaces"))
	case err != nil:
		return nil, err
	}
	return planner.Permit(k.State, item, findings), nil
}

func (k *checker) rewritesOwn(crd *work.Item) bool {
	return slices.ContainsFunc(k.Items, func(item *work.Item) bool { return item.Provider == crd && item.Meta != nil && item.Action.Writes() })
}
