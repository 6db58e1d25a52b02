package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/source/load"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/plan"
)

// Plan is what a run of a stack will do.
type Plan struct {
	// Stack is the stack's name, or else that of its file.
	Stack string `json:"stack"`
	// Releases has each release after those that it needs, except where they need each other.
	Releases []ReleasePlan `json:"releases"`
	// Findings are those that concern no single release's plan.
	Findings plan.Findings `json:"findings"`

	// The fields below are what Run needs. A plan that was read from a file lacks them.
	groups     []*group
	membership membership
	options    Options
	secrets    *redact.Redactor
	made       time.Time
	// forgets is set if the releases that the plan removes are forgotten, and not deleted.
	forgets bool
	// applied are the members that were rendered, in the order of the file, and served is the kinds that they were rendered for.
	applied []*member
	served  *catalog.Catalog
}

// ReleasePlan is one release's part in a Plan.
type ReleasePlan struct {
	Release plan.Release `json:"release"`
	// Needs are the releases that come first.
	Needs []Need `json:"needs,omitempty"`
	// With are the releases whose steps are interleaved with this one's, because they need each other.
	With []plan.Release `json:"with,omitempty"`
	// Plan is nil if the stack was refused before it got to planning.
	Plan *plan.Plan `json:"plan,omitempty"`
	// Findings are those from loading the release's sources.
	Findings plan.Findings `json:"findings,omitempty"`
	// Bundle is what is applied. It is nil for a release that is deleted.
	Bundle *bundle.Bundle `json:"-"`
	// Objects are set by Render alone: those of Bundle in the order of an install, each with its namespace.
	Objects []bundle.Object `json:"-"`
}

// Refused reports whether any finding of the stack or of a release is an error.
func (p *Plan) Refused() bool { return p.AllFindings().Refused() }

// AllFindings returns the findings of the stack and of every release.
func (p *Plan) AllFindings() plan.Findings {
	all := slices.Clone(p.Findings)
	for _, r := range p.Releases {
		all = append(all, r.AllFindings()...)
	}
	return all
}

// AllFindings returns the findings from loading the release, and those of its plan.
func (r ReleasePlan) AllFindings() plan.Findings {
	if r.Plan == nil {
		return r.Findings
	}
	return slices.Concat(r.Findings, r.Plan.Findings)
}

// HasChanges reports whether the plan of any release has.
func (p *Plan) HasChanges() bool {
	return slices.ContainsFunc(p.Releases, func(r ReleasePlan) bool { return r.Plan != nil && r.Plan.HasChanges() })
}

// PlanApply plans the install or upgrade of a stack's releases, and writes nothing.
// A refusal is among the findings. An error means that no plan could be made.
func (c *Cluster) PlanApply(ctx context.Context, s *Stack, opts Options) (*Plan, error) {
	selected, err := s.selected(opts.Selectors)
	if err != nil {
		return nil, err
	}
	members := membersOf(enabled(selected))
	p, served, err := c.begin(ctx, s, members, opts)
	if err != nil {
		return nil, err
	}
	p.applied, p.served = members, served
	known, err := loadAll(ctx, members, c.loading(opts), served)
	p.learnSecrets(members)
	if err != nil {
		return nil, p.redactor().Error(err)
	}
	p.Findings = conflicts(members)
	all := findUses(members, known)
	p.Findings = append(p.Findings, orderForApply(members)...)
	if p.Findings.Refused() || slices.ContainsFunc(members, func(m *member) bool { return m.bundle == nil }) {
		return p.describe(members), nil
	}

	pruned, err := c.departures(ctx, s, p, members, served)
	if err != nil {
		return nil, err
	}
	if err := p.planAll(ctx, slices.Concat(members, pruned), served); err != nil {
		return nil, err
	}
	if err := p.withdrawPrunes(ctx, members); err != nil {
		return nil, err
	}
	awaitRewrites(members, all)
	p.groups = groupsInOrder(slices.Concat(members, pruned))
	for _, g := range p.groups {
		p.Findings = append(p.Findings, g.orderSteps(all)...)
	}
	return p.describe(slices.Concat(members, pruned)), nil
}

func (c *Cluster) loading(opts Options) load.Options {
	loading := opts.Loading
	loading.Connection, loading.Adopt = target.Over(c.kube, c.config), opts.Adopt
	return loading
}

// PlanDelete plans the removal of those of a stack's releases that are installed, and writes nothing. It loads no source.
func (c *Cluster) PlanDelete(ctx context.Context, s *Stack, opts Options) (*Plan, error) {
	return c.planRemoval(ctx, s, opts, false)
}

// PlanForget is PlanDelete for dropping the releases' records, and handing their objects to Helm or kubectl.
func (c *Cluster) PlanForget(ctx context.Context, s *Stack, opts Options) (*Plan, error) {
	return c.planRemoval(ctx, s, opts, true)
}

func (c *Cluster) planRemoval(ctx context.Context, s *Stack, opts Options, forgets bool) (*Plan, error) {
	selected, err := s.selected(opts.Selectors)
	if err != nil {
		return nil, err
	}
	members := membersOf(enabled(selected))
	p, served, err := c.begin(ctx, s, members, opts)
	if err != nil {
		return nil, err
	}
	p.forgets = forgets
	departed, err := c.departed(ctx, s, p)
	if err != nil {
		return nil, err
	}
	members = append(members, departed...)
	if err := c.prepareRemoval(ctx, p, members, served); err != nil {
		return nil, err
	}
	if err := p.planAll(ctx, members, served); err != nil {
		return nil, err
	}
	p.groups = groupsInOrder(members)
	return p.describe(members), nil
}

// begin reads what every plan starts from: the kinds, the releases that belong to the stack, and what each last applied.
func (c *Cluster) begin(ctx context.Context, s *Stack, members []*member, opts Options) (*Plan, *catalog.Catalog, error) {
	if opts.Prune && len(opts.Selectors) > 0 {
		return nil, nil, errors.New("a selector leaves releases out, so it cannot be combined with pruning")
	}
	p := &Plan{Stack: cmp.Or(s.Name, s.File), options: opts, secrets: redact.New()}
	var served *catalog.Catalog
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() (err error) {
		if served, err = c.kube.Catalog(ctx); err != nil {
			return fmt.Errorf("read the cluster's kinds: %w", err)
		}
		return nil
	})
	reads.Go(func() (err error) {
		p.membership, err = c.readMembership(ctx, s)
		return err
	})
	reads.Go(func() error { return c.open(ctx, members) })
	err := reads.Wait()
	return p, served, err
}

// departures returns the releases that an apply prunes. They go last, and only if all the others have succeeded.
func (c *Cluster) departures(ctx context.Context, s *Stack, p *Plan, staying []*member, served *catalog.Catalog) ([]*member, error) {
	pruned, err := c.departed(ctx, s, p)
	if err != nil {
		return nil, err
	}
	if err := c.prepareRemoval(ctx, p, pruned, served); err != nil {
		return nil, err
	}
	for _, m := range pruned {
		for _, other := range staying {
			m.need(dependency{on: other, reason: "a release is pruned only once the others are in place"})
		}
	}
	p.Findings = append(p.Findings, suspiciousPrune(p, pruned, staying)...)
	return pruned, nil
}

// prepareRemoval orders members that are deleted, by the objects that they last applied.
func (c *Cluster) prepareRemoval(ctx context.Context, p *Plan, members []*member, served *catalog.Catalog) error {
	creators := map[string]*member{}
	for _, m := range members {
		m.removed = true
		if m.previous != nil {
			m.bundle = m.previous.Bundle
		}
		creators[m.Namespace] = nil
	}
	for name := range creators {
		namespace, _, err := observe.Namespace(ctx, c.kube, name)
		if err != nil {
			return err
		}
		if namespace == nil {
			continue
		}
		creator, _ := meta.ReleaseOf(namespace)
		if i := slices.IndexFunc(members, func(m *member) bool { return m.id() == creator }); i >= 0 {
			creators[name] = members[i]
		}
	}
	p.learnSecrets(members)
	findUses(members, place(members, served))
	orderForRemoval(members, creators)
	return nil
}

// learnSecrets lets every release hide the secrets of all, since one chart may look up another's password.
// If that password is being changed, the old one is still in the live objects of both.
func (p *Plan) learnSecrets(members []*member) {
	for _, m := range members {
		p.secrets.AddBundle(m.bundle)
		if m.previous != nil {
			p.secrets.AddBundle(m.previous.Bundle)
		}
	}
}

func (p *Plan) redactor() *redact.Redactor { return p.secrets.Unless(p.options.ShowSecrets) }

func (p *Plan) withSecrets(ctx context.Context) context.Context {
	return engine.WithSecrets(ctx, func() *redact.Redactor { return p.secrets })
}

// describe fills in what the user sees of the members.
func (p *Plan) describe(members []*member) *Plan {
	groups := p.groups
	if groups == nil {
		groups = groupsInOrder(members)
	}
	p.Releases = []ReleasePlan{}
	for _, g := range groups {
		for _, m := range g.members {
			if !m.isAbsent() {
				p.Releases = append(p.Releases, p.describeMember(m))
			}
		}
	}
	p.Findings = append(plan.Findings{}, p.redactor().Findings(slices.Concat(p.Findings, p.departuresFromSaved()))...)
	p.made = time.Now()
	return p
}

func (p *Plan) describeMember(m *member) ReleasePlan {
	described := ReleasePlan{Release: m.id(), Plan: m.plan, Findings: p.redactor().Findings(m.findings)}
	if !m.removed {
		described.Bundle = m.bundle
	}
	for _, d := range m.needs {
		if d.on.group != m.group && m.waitsFor(d) && !d.on.isAbsent() {
			described.Needs = append(described.Needs, Need{Release: d.on.id(), Reason: d.reason, Origin: d.origin})
		}
	}
	for _, peer := range m.group.members {
		if peer != m {
			described.With = append(described.With, peer.id())
		}
	}
	return described
}

// isAbsent reports whether a member that is to be removed has turned out not to be installed.
func (m *member) isAbsent() bool { return m.removed && m.plan == nil }

// waitsFor reports whether a dependency has any effect on the run. A namespace that exists needs no creator.
func (m *member) waitsFor(d dependency) bool {
	createsNamespace := d.on.leaves.Objects[meta.NamespaceRef(m.Namespace)] != nil
	return !d.forNamespace || createsNamespace
}

// releaseRef names a release in a finding.
func releaseRef(release plan.Release) bundle.Ref {
	return bundle.Ref{Kind: "Release", Namespace: release.Namespace, Name: release.Name}
}
