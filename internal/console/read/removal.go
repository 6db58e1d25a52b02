package read

import (
	"context"
	"slices"

	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// Removal previews the deletion of a release, with or without its CRDs.
func (r *Reader) Removal(ctx context.Context, name plan.Release, crds bool) (*view.Removal, error) {
	type key struct {
		name plan.Release
		crds bool
	}
	return live.Costly(ctx, r.hub, key{name, crds}, func(ctx context.Context) (*view.Removal, error) {
		p, err := engine.Open(r.cluster, name).Removal(ctx, crds)
		if err != nil {
			return nil, releaseError(name, err)
		}
		v := &view.Removal{Release: name, CRDs: crds, Blocked: p.Findings.Refused(), Takes: takenBy(p), Findings: p.Findings}
		slices.Reverse(v.Findings)
		for i, finding := range v.Findings {
			if finding.AllAffected != nil {
				v.Findings[i].Affected = finding.AllAffected
			}
		}
		for _, step := range p.Steps {
			if step.Action == plan.Delete && step.Ref.Name != "" {
				v.Deletes++
			}
		}
		return v, nil
	})
}

// takenBy counts, by kind, the dependents that Kubernetes deletes along with the objects that a plan deletes.
func takenBy(p *plan.Plan) []plan.KindCount {
	sums := []plan.KindCount{}
	for _, step := range p.Steps {
		sums = tally.AddKinds(sums, step.Takes)
	}
	return sums
}
