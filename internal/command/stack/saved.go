package stack

import (
	"context"
	"errors"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// savedPlanOf returns what the saved plan shows for a release, or nil.
func (p *Plan) savedPlanOf(release plan.Release) *plan.Plan {
	if p.options.Saved == nil {
		return nil
	}
	i := slices.IndexFunc(p.options.Saved.Releases, func(r ReleasePlan) bool { return r.Release == release })
	if i < 0 {
		return nil
	}
	return p.options.Saved.Releases[i].Plan
}

// departuresFromSaved reports each release that only one of the plan and the saved plan has. The engine compares the others.
func (p *Plan) departuresFromSaved() (findings plan.Findings) {
	planned := !slices.ContainsFunc(p.Releases, func(r ReleasePlan) bool { return r.Plan == nil })
	if p.options.Saved == nil || !planned {
		return nil
	}
	refuse := func(release plan.Release, summary string) {
		findings = append(findings, plan.Finding{
			Severity: plan.Error, Code: code.StalePlan, Ref: releaseRef(release), Summary: summary, Hint: "Make a new plan, and review that",
		})
	}
	for _, r := range p.Releases {
		if p.savedPlanOf(r.Release) == nil {
			refuse(r.Release, "is in this run, and not in the saved plan")
		}
	}
	for _, saved := range p.options.Saved.Releases {
		if !slices.ContainsFunc(p.Releases, func(r ReleasePlan) bool { return r.Release == saved.Release }) {
			refuse(saved.Release, "is in the saved plan, and not in this run")
		}
	}
	return findings
}

// RenderAgain renders the releases that a plan of PlanApply applies a second time. What differs from the plan's bundles is
// drawn at random, or taken from the clock.
func (c *Cluster) RenderAgain(ctx context.Context, p *Plan) (map[plan.Release]*bundle.Bundle, error) {
	var members []*member
	for _, m := range p.applied {
		members = append(members, &member{Release: m.Release, previous: m.previous})
	}
	_, err := loadAll(ctx, members, c.loading(p.options), p.served)
	p.learnSecrets(members)
	if err != nil {
		return nil, p.redactor().Error(err)
	}
	bundles := map[plan.Release]*bundle.Bundle{}
	for _, m := range members {
		if m.bundle == nil {
			return nil, m.wrap(errors.New("its sources changed while the plan was made; run again"))
		}
		bundles[m.id()] = m.bundle
	}
	return bundles, nil
}
