package preflight

import (
	"context"
	"errors"
	"slices"

	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// checkConversion makes the round trip to a CRD's next storage version, if the webhook that runs now knows that version.
func (k *checker) checkConversion(ctx context.Context, item *work.Item) (plan.Findings, error) {
	route, storage := item.Route, meta.StorageVersion(item.Target)
	moves := route.Rewrites || storage != meta.StorageVersion(route.Live)
	if !moves || route.Objects == 0 || meta.Converter(route.Live) == nil || meta.Version(route.Live, storage) == nil {
		return nil, nil
	}
	if k.GoingBack() {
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
func (k *checker) replacesConverter(item *work.Item) bool {
	before, _ := meta.ConverterService(item.Route.Live)
	after, _ := meta.ConverterService(item.Target)
	return before != after || slices.ContainsFunc(k.Wanted.Backends(after), func(backend *topology.Workload) bool {
		return k.changing[k.ByRef[backend.Ref]]
	})
}

// checkDetached makes the round trip for the objects that a removal rewrites, so that they can do without their webhook.
func (k *checker) checkDetached(ctx context.Context) error {
	for _, p := range k.Removal.Populations {
		if !p.Detach || len(meta.OutdatedVersions(p.CRD)) == 0 || k.GoingBack() {
			continue
		}
		findings, err := k.roundTrip(ctx, p.CRD, meta.StorageVersion(p.CRD))
		if err != nil && !kube.WebhookDown(err) {
			return err
		}
		if k.Allows(code.RewriteLoses, meta.CRDRef(p.CRD.Name)) {
			migrate.AcceptLoss(findings)
		}
		k.Findings = append(k.Findings, findings...)
	}
	return nil
}

func (k *checker) roundTrip(ctx context.Context, crd *meta.CRD, version string) (plan.Findings, error) {
	findings, err := migrate.RoundTrip(ctx, k.c, crd, version, migrate.RoundTripOptions{Project: planner.Retained(k.State, crd)})
	if errors.Is(err, migrate.ErrNoRoundTrip) || kube.Unauthorised(err) {
		return plan.Findings{{Severity: plan.Unchecked, Code: code.NotScanned, Ref: meta.CRDRef(crd.Name), Details: []string{err.Error()},
			Summary: "whether its objects survive a conversion to " + version + " is checked during the run, after a backup"}}, nil
	}
	return findings, err
}
