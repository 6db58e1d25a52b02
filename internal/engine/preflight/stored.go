package preflight

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/crd/scan"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// checker checks stored objects, which need not be the release's.
type checker struct {
	*model.Decisions
	c *kube.Cluster
	// webhooksMayChange is set if any admission webhook may answer otherwise by the time that the run writes.
	webhooksMayChange bool
	forecast          model.Forecast
}

func newChecker(c *kube.Cluster, decisions *model.Decisions) *checker {
	mayChange := slices.ContainsFunc(decisions.Webhooks().Webhooks, decisions.WebhookMayChange)
	return &checker{Decisions: decisions, c: c, webhooksMayChange: mayChange, forecast: decisions.Forecast()}
}

// Scan checks the stored objects of each CRD that narrows, unless that has been done.
func Scan(ctx context.Context, c *kube.Cluster, decisions *model.Decisions) (model.Scans, error) {
	crds := slices.DeleteFunc(slices.Clone(decisions.Items), func(item *model.Item) bool { return !item.NeedsScan() })
	if len(crds) == 0 {
		return nil, nil
	}
	k := newChecker(c, decisions)
	found, err := kube.Map(ctx, crds, func(item *model.Item) (model.Scan, error) { return k.scan(ctx, item) })
	if err != nil {
		return nil, err
	}
	scans := model.Scans{}
	for i, item := range crds {
		scans[item.Ref] = found[i]
	}
	return scans, nil
}

func (k *checker) scan(ctx context.Context, item *model.Item) (model.Scan, error) {
	route := item.Upgrade
	if !meta.Established(route.Live) || !route.Diff.Narrows() {
		return model.Scan{}, nil
	}
	report, err := scan.Run(ctx, k.c, route.Live, item.Target, scan.Options{Project: k.forecast.Projection(item), Rewrites: route.Rewrites})
	findings := report.Findings
	if err == nil && route.Rewrites && report.Objects > 0 {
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
		later := !route.Early && (k.webhooksMayChange || k.rewritesOwn(item))
		for _, f := range denials {
			if later && f.Severity == plan.Error {
				f.Severity, f.Summary = plan.Unchecked, f.Summary+" as things stand; it is tried again before the migration"
			}
			findings = append(findings, f)
		}
	}
	if err == nil && report.Objects > 0 {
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
		return model.Scan{}, err
	}
	return model.Scan{Objects: report.Objects, Findings: findings}, nil
}

func (k *checker) rewritesOwn(crd *model.Item) bool {
	return slices.ContainsFunc(k.Items, func(item *model.Item) bool {
		return k.ProviderOf(item) == crd && item.Meta != nil && item.Action.Writes()
	})
}
