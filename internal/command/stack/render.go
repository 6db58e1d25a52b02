package stack

import (
	"cmp"
	"context"
	"slices"

	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/object/redact"
)

// Render loads a stack's releases without a cluster, each with the kinds that the others define. The plan has their
// bundles, their findings and their order, and no steps. No two of its releases need each other, as the controller's dependsOn
// requires: of two that do, the one that must be removed first needs the other.
func Render(ctx context.Context, s *Stack, opts Options) (*Plan, error) {
	selected, err := s.selected(opts.Selectors)
	if err != nil {
		return nil, err
	}
	members := membersOf(enabled(selected))
	p := &Plan{Stack: cmp.Or(s.Name, s.File), options: opts, secrets: redact.New()}
	known, err := loadAll(ctx, members, opts.Loading, nil)
	p.learnSecrets(members)
	if err != nil {
		return nil, p.redactor().Error(err)
	}
	findUses(members, known)
	p.Findings = slices.Concat(conflicts(members), orderForApply(members))
	for _, m := range members {
		m.needs = nil
	}
	// The controller installs a release only once those that it depends on are ready, and itself takes a webhook's configuration
	// away before its backend. So a backend comes after its caller, unless other uses say otherwise.
	var calls []func()
	usersFirst(members, func(user *member, u use) {
		if u.relation == callsService {
			calls = append(calls, func() {
				u.provider.prefer(dependency{on: user, reason: "it has a configuration that calls this release"})
			})
		} else if user != u.provider {
			user.prefer(dependency{on: u.provider, reason: u.reason()})
		}
	})
	for _, prefer := range calls {
		prefer()
	}
	p.describe(members)
	for i, release := range p.Releases {
		if release.Bundle == nil {
			continue
		}
		objects, findings := planner.Render(release.Bundle, release.Release.Namespace)
		for _, object := range objects {
			release.Objects = append(release.Objects, known.place(object, release.Release.Namespace))
		}
		release.Findings = slices.Concat(release.Findings, p.redactor().Findings(findings))
		p.Releases[i] = release
	}
	return p, nil
}
