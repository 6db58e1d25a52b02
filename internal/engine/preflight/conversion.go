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
func (k *checker) checkConversion(ctx context.Context, item *model.Item) (plan.Findings, error) {
	route, storage := item.Upgrade, meta.StorageVersion(item.Target)
	moves := route.Rewrites || storage != meta.StorageVersion(route.Live)
	if !moves || meta.Converter(route.Live) == nil || meta.Version(route.Live, storage) == nil {
		return nil, nil
	}
	if k.MustFinish {
		return nil, nil // The walk stops at a loss. A refusal here would keep it from starting at all.
	}
	findings, err := k.roundTrip(ctx, route.Live, storage)
	if route.Early || !k.replacesConverter(item) || k.Allows(code.RewriteLoses, item.Ref) {
		return findings, err
	}
	for i, f := range findings {
		if f.Severity == plan.Error {
			findings[i].Severity, findings[i].Summary = plan.Unchecked, f.Summary+" as things stand; it is tried again with the new webhook"
		}
	}
	return findings, err
}

// replacesConverter reports whether the run changes what answers a CRD's conversions, and so may mend it.
func (k *checker) replacesConverter(item *model.Item) bool {
	before, _ := meta.ConverterService(item.Upgrade.Live)
	after, _ := meta.ConverterService(item.Target)
	return before != after || k.BackendMayChange(after)
}

// checkDetached makes the round trip for the objects that a removal rewrites, so that they can do without their webhook.
func (k *checker) checkDetached(ctx context.Context) (all plan.Findings, _ error) {
	for _, p := range k.Removal.ByKind {
		if !p.Detach || len(meta.OutdatedVersions(p.CRD)) == 0 || k.MustFinish {
			continue
		}
		findings, err := k.roundTrip(ctx, p.CRD, meta.StorageVersion(p.CRD))
		if err != nil && !kube.WebhookDown(err) {
			return nil, err
		}
		if k.Allows(code.RewriteLoses, meta.CRDRef(p.CRD.Name)) {
			migrate.AcceptLoss(findings)
		}
		all = append(all, findings...)
	}
	return all, nil
}

func (k *checker) roundTrip(ctx context.Context, crd *meta.CRD, version string) (plan.Findings, error) {
	findings, err := migrate.RoundTrip(ctx, k.c, crd, version, migrate.RoundTripOptions{Project: k.forecast.Retained(crd)})
	if errors.Is(err, migrate.ErrNoRoundTrip) || kube.Unauthorised(err) {
		return plan.Findings{{Severity: plan.Unchecked, Code: code.NotScanned, Ref: meta.CRDRef(crd.Name), Details: []string{err.Error()},
			Summary: "whether its objects survive a conversion to " + version + " is checked during the run, after a backup"}}, nil
	}
	return findings, err
}
