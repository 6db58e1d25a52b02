package stack

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const statedReason = "the file says so"

// group is members that need each other, and so run at the same time. Most groups have one member.
type group struct {
	members []*member
	// turns orders the steps of the members. It is nil for a group of one.
	turns *turns
}

// need makes a member wait for another, unless it does already.
func (m *member) need(d dependency) {
	if !slices.ContainsFunc(m.needs, func(known dependency) bool { return known.on == d.on }) {
		m.needs = append(m.needs, d)
	}
}

// prefer is need for a dependency that gives way where it would close a cycle.
func (m *member) prefer(d dependency) {
	known := slices.ContainsFunc(m.needs, func(known dependency) bool { return known.on == d.on })
	if !known && !d.on.predecessors().Has(m) {
		m.needs = append(m.needs, d)
	}
}

// predecessors returns the members that a member waits for, directly or through others. In a group, that includes itself.
func (m *member) predecessors() sets.Set[*member] {
	found := sets.New[*member]()
	for queue := []*member{m}; len(queue) > 0; queue = queue[1:] {
		for _, d := range queue[0].needs {
			if !found.Has(d.on) {
				found.Insert(d.on)
				queue = append(queue, d.on)
			}
		}
	}
	return found
}

// stated returns the needs that the file gives a member, as far as they are among the members.
func (m *member) stated(members []*member) (needs []dependency) {
	for _, need := range m.Needs {
		if i := slices.IndexFunc(members, func(other *member) bool { return other.id() == need.Release }); i >= 0 {
			needs = append(needs, dependency{on: members[i], reason: statedReason, origin: need.Origin})
		}
	}
	return needs
}

// eachUse calls fn with each use that has one of the relations, in the order of the relations.
func eachUse(members []*member, relations []relation, fn func(*member, use)) {
	for _, how := range relations {
		for _, m := range members {
			for _, u := range m.uses {
				if u.relation == how {
					fn(m, u)
				}
			}
		}
	}
}

// orderForApply gives each member its needs. It reports a cycle among those that the file states.
func orderForApply(members []*member) plan.Findings {
	for _, m := range members {
		for _, d := range m.stated(members) {
			if d.on == m || d.on.predecessors().Has(m) {
				return plan.Findings{{
					Severity: plan.Error, Code: code.Cycle, Origin: d.origin,
					Summary: fmt.Sprintf("the release %s needs %s, which in turn needs it", m.id(), d.on.id()),
					Hint:    "Remove one of these needs. What the objects show, such as a CRD and its custom resource, needs no entry",
				}}
			}
			m.need(d)
		}
	}
	eachUse(members, []relation{livesInNamespace, hasKind, hasRuntimeKind, isReadByPods, callsService}, func(m *member, u use) {
		m.need(dependency{on: u.provider, reason: u.reason()})
		// A backend often cannot become ready until the configuration that calls it exists, so neither may wait for the other's end.
		if u.relation == callsService {
			u.provider.need(dependency{on: m, reason: fmt.Sprintf("%s serves its %s", u.provided, u.object)})
		}
	})
	preferred := []relation{replacesObject, isReconciled, isIntercepted, watchesKind, bindsRole, sharesCRD, isLookedUp}
	eachUse(members, preferred, func(m *member, u use) {
		m.prefer(dependency{on: u.provider, reason: u.reason()})
	})
	orderNamespaceCreation(members)
	return nil
}

// orderNamespaceCreation decides which of several new releases in one namespace creates it, so that the plan can show that.
func orderNamespaceCreation(members []*member) {
	first := map[string]*member{}
	for _, g := range groupsInOrder(members) {
		for _, m := range g.members {
			switch creator := first[m.Namespace]; {
			case creator == nil:
				first[m.Namespace] = m
			case m.previous == nil && creator.previous == nil && !m.predecessors().Has(creator):
				m.prefer(dependency{on: creator, reason: "it creates the namespace " + m.Namespace, forNamespace: true})
			}
		}
	}
}

// removalOrder has the relations in the order in which they count for a removal. A webhook's configuration must go before its
// backend, or it would fail every request. A custom resource must go before its controller, or its finalizer would stay.
func removalOrder() []relation {
	return []relation{callsService, isReconciled, hasKind, hasRuntimeKind, livesInNamespace, isReadByPods}
}

// usersFirst calls before for each pair of members of which the first is better removed first, the weightiest pairs first.
func usersFirst(members []*member, before func(user *member, u use)) {
	eachUse(members, removalOrder(), before)
	for _, m := range members {
		for _, d := range m.stated(members) {
			before(m, use{relation: isStated, provider: d.on})
		}
	}
	eachUse(members, []relation{isIntercepted, watchesKind, bindsRole, sharesCRD, isLookedUp}, before)
}

// orderForRemoval makes each member wait until those that use it have gone. Creators has the member that made each namespace.
func orderForRemoval(members []*member, creators map[string]*member) {
	waitFor := func(user *member, u use) {
		if user != u.provider {
			u.provider.prefer(dependency{on: user, reason: u.reasonForRemoval()})
		}
	}
	usersFirst(members, waitFor)
	for _, m := range members {
		if creator := creators[m.Namespace]; creator != nil {
			waitFor(m, use{relation: livesInNamespace, provider: creator, provided: meta.NamespaceRef(m.Namespace)})
		}
	}
}

// groupsInOrder sorts the members into groups, and returns each group after those that it needs. Otherwise the order is the file's.
func groupsInOrder(members []*member) []*group {
	predecessors := map[*member]sets.Set[*member]{}
	for _, m := range members {
		m.group, predecessors[m] = nil, m.predecessors()
	}
	var groups []*group
	var add func(*member)
	add = func(m *member) {
		if m.group != nil {
			return
		}
		g := &group{}
		for _, other := range members {
			mutual := predecessors[m].Has(other) && predecessors[other].Has(m)
			if other == m || mutual {
				other.group, g.members = g, append(g.members, other)
			}
		}
		for _, other := range members {
			if predecessors[m].Has(other) {
				add(other)
			}
		}
		groups = append(groups, g)
	}
	for _, m := range members {
		add(m)
	}
	return groups
}

// outsideNeeds returns what the members of a group need of other groups.
func (g *group) outsideNeeds() (needs []dependency) {
	for _, m := range g.members {
		for _, d := range m.needs {
			if d.on.group != g {
				needs = append(needs, d)
			}
		}
	}
	return needs
}
