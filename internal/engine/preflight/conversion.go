package preflight

import (
	"context"
	"errors"

	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// checkConversion makes the round trip to a CRD's next storage version, if the webhook that runs now knows that version.
func (c *checker) checkConversion(ctx context.Context, item *model.Item) (plan.Findings, error) {
	upgrade, storage := item.Upgrade, meta.StorageVersion(item.FinalCRD)
	moves := upgrade.Rewrites || storage != meta.StorageVersion(upgrade.Live)
	if !moves || meta.ConversionWebhook(upgrade.Live) == nil || meta.Version(upgrade.Live, storage) == nil {
		return nil, nil
	}
	if c.MustFinish {
		return nil, nil // The walk stops before a loss anyway. A refusal here would keep the rollback from even starting.
	}
	findings, err := c.roundTrip(ctx, upgrade.Live, storage)
	if upgrade.Early || !c.changesConversionWebhook(item) || c.Allows(code.RewriteLoses, item.Ref) {
		return findings, err
	}
	return postponed(findings, "it is tried again with the new webhook"), err
}

// changesConversionWebhook reports whether the run changes what answers a CRD's conversions, and so may mend it.
func (c *checker) changesConversionWebhook(item *model.Item) bool {
	before, _ := meta.ConversionService(item.Upgrade.Live)
	after, _ := meta.ConversionService(item.FinalCRD)
	return before != after || c.BackendMayChange(after)
}

// checkDetached makes the round trip for the objects that a removal rewrites, so that they can do without their webhook.
func (c *checker) checkDetached(ctx context.Context) (all plan.Findings, _ error) {
	for _, removal := range c.Removal.ByKind {
		if !removal.Detach || len(meta.OutdatedVersions(removal.CRD)) == 0 || c.MustFinish {
			continue
		}
		findings, err := c.roundTrip(ctx, removal.CRD, meta.StorageVersion(removal.CRD))
		if err != nil && !kube.WebhookDown(err) {
			return nil, err
		}
		if c.Allows(code.RewriteLoses, meta.CRDRef(removal.CRD.Name)) {
			migrate.AcceptLoss(findings)
		}
		all = append(all, findings...)
	}
	return all, nil
}

func (c *checker) roundTrip(ctx context.Context, crd *meta.CRD, version string) (plan.Findings, error) {
	findings, err := migrate.RoundTrip(ctx, c.cluster, crd, version, migrate.RoundTripOptions{Project: c.forecast.Retained(crd)})
	if errors.Is(err, migrate.ErrNoRoundTrip) || kube.ForbiddenByRBAC(err) {
		return plan.Findings{{Severity: plan.Unchecked, Code: code.NotScanned, Ref: meta.CRDRef(crd.Name), Details: []string{err.Error()},
			Summary: "whether its objects survive a conversion to " + version + " is checked during the run, after a backup"}}, nil
	}
	return findings, err
}
