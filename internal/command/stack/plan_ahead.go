package stack

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// planAll plans each member against the cluster as those that it needs will leave it. Independent members are planned side by side.
func (p *Plan) planAll(ctx context.Context, members []*member, served *catalog.Catalog) error {
	groups := groupsInOrder(members)
	planned := map[*group]chan struct{}{}
	for _, g := range groups {
		planned[g] = make(chan struct{})
	}
	slots := semaphore.NewWeighted(int64(parallelism()))
	work, ctx := errgroup.WithContext(p.withSecrets(ctx))
	for _, g := range groups {
		work.Go(func() error {
			for _, d := range g.outsideNeeds() {
				select {
				case <-planned[d.on.group]:
				case <-ctx.Done():
					return context.Cause(ctx)
				}
			}
			if err := slots.Acquire(ctx, 1); err != nil {
				return err
			}
			defer slots.Release(1)
			if err := p.planGroup(ctx, g, groups, served); err != nil {
				return err
			}
			close(planned[g])
			return nil
		})
	}
	return work.Wait()
}

// planGroup plans members that need each other twice. The first round finds what each writes, and the second judges each with that.
func (p *Plan) planGroup(ctx context.Context, g *group, groups []*group, served *catalog.Catalog) error {
	for range min(len(g.members), 2) {
		for _, m := range g.members {
			if err := p.planMember(ctx, m, groups, served); err != nil {
				return m.wrap(err)
			}
		}
	}
	return nil
}

func (p *Plan) planMember(ctx context.Context, m *member, groups []*group, served *catalog.Catalog) (err error) {
	m.goal = p.goalOf(m)
	m.goal.Served, m.goal.Expected = served, expectedBy(m, groups)
	m.plan, m.leaves, err = m.engine.PlanAhead(ctx, m.goal)
	if m.removed && errors.Is(err, engine.ErrNotFound) {
		return nil
	}
	if m.removed {
		m.leaves.Ended = []plan.Release{m.id()}
	}
	return err
}

func (p *Plan) goalOf(m *member) engine.Goal {
	goal := engine.Goal{Policy: p.options.Policy, Mode: p.options.Mode, Operation: plan.OpUpgrade, Bundle: m.bundle}
	goal.Reviewed = p.savedPlanOf(m.id())
	goal.NoWait, goal.NoHooks = goal.NoWait || m.NoWait, goal.NoHooks || m.NoHooks
	goal.Allow = slices.Concat(goal.Allow, m.Allow)
	switch {
	case p.forgets:
		goal.Operation, goal.Bundle, goal.Successor = plan.OpForget, nil, engine.DefaultSuccessor(m.previous)
	case m.removed:
		goal.Operation, goal.Bundle, goal.Adopt = plan.OpDelete, nil, false
	default:
		goal.RemoveCRDs = false
	}
	return goal
}

// expectedBy returns what a member's predecessors will have changed, and what all others will make of its CRDs' custom resources.
func expectedBy(m *member, groups []*group) model.Expected {
	var earlier []model.Expected
	var others []*member
	predecessors := m.predecessors()
	for _, g := range groups {
		for _, other := range g.members {
			if other == m {
				continue
			}
			others = append(others, other)
			if predecessors.Has(other) {
				earlier = append(earlier, other.leaves)
			}
		}
	}
	expected := model.InTurn(earlier...)
	for _, u := range m.uses {
		if u.relation == hasRuntimeKind && !m.removed {
			expected.RuntimeKinds = append(expected.RuntimeKinds, u.object.GroupKind())
		}
	}
	expected.Rewritten = rewrittenFor(m, others)
	return expected
}

// rewrittenFor returns the custom resources of a member's CRDs that other members have, as those will write them.
// One that its release prunes is nil. A release that is pruned goes only afterwards, so its custom resources count as they are.
func rewrittenFor(m *member, others []*member) map[bundle.Ref]*unstructured.Unstructured {
	defined := sets.New[schema.GroupKind]()
	for ref, object := range m.objects {
		if meta.IsCRD(ref) {
			defined.Insert(catalog.Defined(object.Unstructured).GroupKind)
		}
	}
	if m.removed || defined.Len() == 0 {
		return nil
	}
	rewritten := map[bundle.Ref]*unstructured.Unstructured{}
	for _, other := range others {
		for ref := range other.former {
			if defined.Has(ref.GroupKind()) && !other.removed {
				rewritten[ref] = other.objects[ref].Unstructured
			}
		}
	}
	return rewritten
}

// withdrawPrunes plans a member again if it has counted on the deletion of a custom resource that no plan turns out to delete,
// as with helm.sh/resource-policy: keep. That object must pass the scan and the conversion like any other.
func (p *Plan) withdrawPrunes(ctx context.Context, members []*member) (err error) {
	for _, m := range members {
		rewritten := m.goal.Expected.Rewritten
		counted := len(rewritten)
		maps.DeleteFunc(rewritten, func(ref bundle.Ref, body *unstructured.Unstructured) bool {
			return body == nil && !slices.ContainsFunc(members, func(other *member) bool { return other.leaves.Deletes(ref) })
		})
		if len(rewritten) == counted {
			continue
		}
		m.plan, m.leaves, err = m.engine.PlanAhead(p.withSecrets(ctx), m.goal)
		if err != nil {
			return m.wrap(err)
		}
	}
	return nil
}

// awaitRewrites makes a member whose CRD narrows wait for the members that rewrite its custom resources. Those need the
// wide CRD first, so they become a group.
func awaitRewrites(members []*member, all *platform) {
	for _, m := range members {
		for _, step := range m.plan.Steps {
			if step.Action != plan.Narrow {
				continue
			}
			for _, other := range members {
				if other != m && len(all.rewrites(other, step.Ref)) > 0 {
					m.need(dependency{on: other, reason: "it rewrites custom resources before " + step.Ref.String() + " narrows"})
					other.need(dependency{on: m, reason: "it widens " + step.Ref.String()})
				}
			}
		}
	}
}

// rewrites returns the steps in which a member changes or deletes existing custom resources of a CRD.
func (p *platform) rewrites(m *member, crd bundle.Ref) []plan.Step {
	return slices.DeleteFunc(slices.Clone(m.plan.Steps), func(step plan.Step) bool {
		ofCRD := p.kinds[step.Ref.GroupKind()].CRDName() == crd.Name
		return !ofCRD || !step.Action.Writes() || step.Action == plan.Create
	})
}
