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
	cluster *kube.Cluster
	// webhooksMayChange is set if any admission webhook may answer otherwise by the time that the run writes.
	webhooksMayChange bool
	forecast          model.Forecast
}

func newChecker(c *kube.Cluster, decisions *model.Decisions) *checker {
	mayChange := slices.ContainsFunc(decisions.Webhooks().Webhooks, decisions.WebhookMayChange)
	return &checker{Decisions: decisions, cluster: c, webhooksMayChange: mayChange, forecast: decisions.Forecast()}
}

// Scan checks the stored objects of each CRD that narrows, unless that has been done.
func Scan(ctx context.Context, c *kube.Cluster, decisions *model.Decisions) (model.Scans, error) {
	crds := slices.DeleteFunc(slices.Clone(decisions.Items), func(item *model.Item) bool { return !item.NeedsScan() })
	if len(crds) == 0 {
		return nil, nil
	}
	checks := newChecker(c, decisions)
	found, err := kube.Map(ctx, crds, func(item *model.Item) (model.Scan, error) { return checks.scan(ctx, item) })
	if err != nil {
		return nil, err
	}
	scans := model.Scans{}
	for i, item := range crds {
		scans[item.Ref] = found[i]
	}
	return scans, nil
}

func (c *checker) scan(ctx context.Context, item *model.Item) (model.Scan, error) {
	upgrade := item.Upgrade
	if !meta.Established(upgrade.Live) || !upgrade.Diff.Narrows() {
		return model.Scan{}, nil
	}
	found, err := c.checkStoredObjects(ctx, item)
	var finding plan.Finding
	switch {
	case err == nil:
		return found, nil
	case kube.WebhookDown(err) && !upgrade.Early:
		finding = item.Finding(plan.Unchecked, code.NotScanned,
			"its stored objects cannot be checked until a webhook answers; they are checked before it narrows: "+err.Error(), "")
	case kube.WebhookDown(err):
		finding = item.Finding(plan.Error, code.Unreadable,
			"its stored objects need a webhook that does not answer: "+err.Error(), "Bring its controller back, and run again")
	case apierrors.IsForbidden(err):
		finding = item.Finding(plan.Error, code.Forbidden,
			"its stored objects cannot be checked: "+err.Error(), "Use an account that may list and patch them in all namespaces")
	default:
		return model.Scan{}, err
	}
	found.Findings = append(found.Findings, finding)
	return found, nil
}

// checkStoredObjects checks a CRD's custom resources against its new schema, and then tries their rewrite and their conversion.
// With an error it still returns what it has found so far.
func (c *checker) checkStoredObjects(ctx context.Context, item *model.Item) (model.Scan, error) {
	options := scan.Options{Project: c.forecast.Projection(item), Rewrites: item.Upgrade.Rewrites}
	report, err := scan.Run(ctx, c.cluster, item.Upgrade.Live, item.FinalCRD, options)
	found := model.Scan{Objects: report.Objects, Findings: report.Findings}
	if err != nil || report.Objects == 0 {
		return found, err
	}
	if item.Upgrade.Rewrites {
		denials, err := c.checkRewrite(ctx, item)
		found.Findings = append(found.Findings, denials...)
		if err != nil {
			return found, err
		}
	}
	losses, err := c.checkConversion(ctx, item)
	found.Findings = append(found.Findings, losses...)
	return found, err
}

// checkRewrite makes a dry run of the writes that move a CRD's custom resources to its storage version.
func (c *checker) checkRewrite(ctx context.Context, item *model.Item) (plan.Findings, error) {
	check := migrate.Check
	if meta.ConversionWebhook(item.Upgrade.Live) != nil {
		check = migrate.CheckAdmission // checkConversion finds what the conversion webhook loses.
	}
	_, denials, err := check(ctx, c.cluster, item.Upgrade.Live)
	if c.Preview && kube.ForbiddenByRBAC(err) {
		summary := "you may not make a dry run of the rewrite of its objects"
		return plan.Findings{item.Finding(plan.Unchecked, code.NotValidated, summary, "")}, nil
	}
	// Unless the objects migrate first, the real rewrite meets the new webhooks and the bundle's new custom resources.
	mayDiffer := c.webhooksMayChange || c.updatesCustomResourceOf(item)
	if mayDiffer && !item.Upgrade.Early {
		denials = postponed(denials, "it is tried again before the migration")
	}
	return denials, err
}

// postponed returns the findings with each error made unchecked, for a check that the walk repeats under other conditions.
func postponed(findings plan.Findings, when string) plan.Findings {
	findings = slices.Clone(findings)
	for i, f := range findings {
		if f.Severity == plan.Error {
			findings[i].Severity, findings[i].Summary = plan.Unchecked, f.Summary+" as things stand; "+when
		}
	}
	return findings
}

// updatesCustomResourceOf reports whether the run writes one of the CRD's existing custom resources.
func (c *checker) updatesCustomResourceOf(crd *model.Item) bool {
	return slices.ContainsFunc(c.Items, func(item *model.Item) bool {
		return c.ProviderOf(item) == crd && item.Meta != nil && item.Action.Writes()
	})
}
