package helm

import (
	"context"
	"fmt"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/refusal"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// continueFromHelm treats the revision and values in Helm's record as those of the last run, if Helm has the release.
func (r *Release) continueFromHelm(ctx context.Context, s Settings) error {
	underHelm, err := r.helmRelease(ctx, s)
	if err != nil {
		return err
	}
	if s.Overrides.Reuse && underHelm.Revision == 0 && !s.LastRunHadChart {
		return r.noValuesToReuse()
	}
	r.revision += underHelm.Revision
	if s.Values == nil || s.Overrides.Reuse { // Otherwise a file declares the values, as -f does.
		r.last.Overrides = Values(underHelm.Values).Without(s.Values).With(r.last.Overrides)
	}
	if s.Overrides.Reuse && underHelm.Revision > 0 && underHelm.StorageNamespace != r.target.Namespace {
		r.warnings = append(r.warnings, plan.Finding{
			Severity: plan.Warning, Code: code.HelmRelease, Origin: bundle.Origin{File: r.chart.Location},
			Summary: "reuses the values of Helm's record in the namespace " + underHelm.StorageNamespace,
		})
	}
	return nil
}

func (r *Release) noValuesToReuse() error {
	summary := fmt.Sprintf("there are no values to reuse: neither Dunnage nor Helm has a record of them for %s/%s that you may read",
		r.target.Namespace, r.name)
	refused := refusal.New(code.NoValuesToReuse, r.chart.Location, summary, "")
	refused.Finding = remedy.Offer(refused.Finding, remedy.Do("Check the release's name and namespace; 'helm list --all -A' shows Helm's"),
		remedy.Set("Or pass the values, and leave this out", remedy.ReuseValues, ""))
	return refused
}

// helmRelease looks for Helm's record of the release, unless Dunnage has already installed a revision.
func (r *Release) helmRelease(ctx context.Context, s Settings) (target.HelmRelease, error) {
	if r.target.Previous.Revision > 0 {
		return target.HelmRelease{}, nil
	}
	if s.Adopt || s.Overrides.Reuse {
		return r.target.FindHelmRelease(ctx, r.name)
	}
	if r.name != r.target.Release {
		return target.HelmRelease{}, nil
	}
	if anyRandom(r.sites) {
		if err := r.target.ListSecrets(ctx); err != nil {
			return target.HelmRelease{}, err
		}
	}
	return r.target.LocalHelmRelease(ctx)
}
