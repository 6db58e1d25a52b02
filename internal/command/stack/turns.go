package stack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/planner/graph"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

const (
	// startStep stands for the start of a member's run, which locks its release and creates the namespace of its record.
	startStep = ""
	// statedStep stands for the moment from which the needs that the file states let a member's steps begin.
	statedStep = "stated needs"
)

// turn is one step of one member.
type turn struct {
	member *member
	step   string
}

func (t turn) id() string { return t.member.id().String() + " " + t.step }

// awaited is a turn of another member that a step waits for.
type awaited struct {
	turn
	reason string
}

// turns is the order among the steps of members that need each other.
type turns struct {
	// starts has the members in the order in which they lock their releases. Every run of the same group has the
	// same order, so that two at once cannot each have a lock that the other waits for.
	starts []*member
	after  map[turn][]awaited
}

// interleaver builds one graph from the plans of a group's members.
type interleaver struct {
	*graph.Graph
	group *group
	all   *platform
	byID  map[string]turn
}

// orderSteps finds the turns of a group with several members. It reports why there are none.
func (g *group) orderSteps(all *platform) plan.Findings {
	if len(g.members) == 1 {
		return nil
	}
	if findings := g.contestedCRDs(); len(findings) > 0 {
		return findings
	}
	in := &interleaver{Graph: graph.New(), group: g, all: all, byID: map[string]turn{}}
	byName := slices.SortedFunc(slices.Values(g.members), func(a, b *member) int { return strings.Compare(a.id().String(), b.id().String()) })
	for _, m := range byName {
		in.addPlan(m)
	}
	in.fixStarts(byName)
	rules := []func(*member){in.narrowAfterRewrites, in.useAfterProvision, in.waitsAfterBackends, in.removeAfterUsers, in.keepStatedNeeds}
	for _, rule := range rules {
		for _, m := range byName {
			rule(m)
		}
	}
	steps, cycle := in.Sort()
	if cycle != nil {
		return plan.Findings{in.cycleFinding(cycle)}
	}
	g.turns = &turns{after: map[turn][]awaited{}}
	for _, step := range steps {
		t := in.byID[step.ID]
		if t.step == startStep {
			g.turns.starts = append(g.turns.starts, t.member)
		}
		for _, edge := range step.After {
			if other := in.byID[edge.Step]; other.member != t.member {
				g.turns.after[t] = append(g.turns.after[t], awaited{other, edge.Reason})
			}
		}
	}
	return nil
}

// before returns the turns of other members that a step waits for.
func (ts *turns) before(t turn) []awaited {
	if t.step == startStep {
		return ts.after[t]
	}
	return slices.Concat(ts.after[turn{t.member, statedStep}], ts.after[t])
}

func (in *interleaver) addPlan(m *member) {
	start, stated := turn{m, startStep}, turn{m, statedStep}
	for _, t := range []turn{start, stated} {
		in.Add(&plan.Step{ID: t.id(), Title: "its start"})
		in.byID[t.id()] = t
	}
	in.Hard(stated.id(), start.id(), "its release's lock")
	for _, step := range m.plan.Steps {
		t := turn{m, step.ID}
		in.Add(&plan.Step{ID: t.id(), Action: step.Action, Ref: step.Ref, Title: step.Title})
		in.byID[t.id()] = t
		in.Hard(t.id(), stated.id(), "its release's lock")
		for _, edge := range step.After {
			in.Hard(t.id(), turn{m, edge.Step}.id(), edge.Reason)
		}
	}
}

// fixStarts gives the starts an order that no plan changes. Otherwise a run that was planned before a member had created
// another's namespace, and one that was planned after, would take the locks in different orders.
func (in *interleaver) fixStarts(byName []*member) {
	starts := slices.Clone(byName)
	slices.SortStableFunc(starts, func(a, b *member) int { return namespaceDepth(a) - namespaceDepth(b) })
	for i, m := range starts[1:] {
		in.Hard(turn{m, startStep}.id(), turn{starts[i], startStep}.id(), "the releases are locked in this order")
	}
}

// namespaceDepth counts the peers that come before a member's namespace: the one that has it, the one that has that one's, and so on.
func namespaceDepth(m *member) int {
	for depth := range m.group.members {
		i := slices.IndexFunc(m.uses, func(u use) bool { return u.object == bundle.Ref{} && u.provider.group == m.group })
		if i < 0 {
			return depth
		}
		m = m.uses[i].provider
	}
	return len(m.group.members)
}

// removeAfterUsers orders what the members prune. Each is planned as if the others' deletions had happened, so a namespace
// must wait for those in it, and a workload or a Service for the custom resources and configurations that may still need it.
func (in *interleaver) removeAfterUsers(m *member) {
	for _, step := range deletionsOf(m) {
		mayServe := meta.IsWorkload(step.Ref) || meta.Is(step.Ref, "", "Service")
		for _, peer := range in.group.members {
			for _, earlier := range deletionsOf(peer) {
				ref := earlier.Ref
				needsBackend := meta.IsCustomResource(ref) || meta.IsWebhookConfiguration(ref) || meta.Is(ref, meta.Aggregation, "APIService")
				switch {
				case peer == m:
				case meta.IsNamespace(step.Ref) && ref.Namespace == step.Ref.Name:
					in.Hard(turn{m, step.ID}.id(), turn{peer, earlier.ID}.id(), "it deletes "+ref.String())
				case mayServe && needsBackend:
					in.Soft(turn{m, step.ID}.id(), turn{peer, earlier.ID}.id(), "it deletes "+ref.String())
				}
			}
		}
	}
}

// deletionsOf returns the steps in which a member deletes an object for good, and not as a hook that is cleared away.
func deletionsOf(m *member) []plan.Step {
	return slices.DeleteFunc(slices.Clone(m.plan.Steps), func(step plan.Step) bool {
		return !step.Action.Writes() || !m.leaves.Deletes(step.Ref)
	})
}

// stepsOf returns the steps in which a member writes an object or waits for it.
func stepsOf(m *member, ref bundle.Ref) []plan.Step {
	return slices.DeleteFunc(slices.Clone(m.plan.Steps), func(step plan.Step) bool { return step.Ref != ref || !hasWork(step) })
}

func hasWork(step plan.Step) bool {
	return step.Action != plan.None && step.Action != plan.Gate && step.Action != plan.Exempt
}

func (in *interleaver) narrowAfterRewrites(m *member) {
	for _, step := range m.plan.Steps {
		link := in.Hard
		switch step.Action {
		case plan.Narrow:
		case plan.Migrate:
			link = in.Soft
		default:
			continue
		}
		for _, peer := range in.group.members {
			for _, rewrite := range in.all.rewrites(peer, step.Ref) {
				if peer != m {
					link(turn{m, step.ID}.id(), turn{peer, rewrite.ID}.id(), "it rewrites "+rewrite.Ref.String())
				}
			}
		}
	}
}

// useAfterProvision makes the steps of an object wait for those of what it uses. Only the first of those is indispensable:
// a custom resource needs its CRD widened, and may itself be what the CRD waits for before it narrows.
func (in *interleaver) useAfterProvision(m *member) {
	for _, u := range m.uses {
		if u.provider.group != in.group {
			continue
		}
		for _, waiting := range in.stepsThatUse(m, u) {
			for i, provision := range stepsOf(u.provider, u.provided) {
				link := in.Soft
				if i == 0 && u.relation.isEssential() && provision.Action.Writes() && u.relation != isReadByPods {
					link = in.Hard
				}
				link(turn{m, waiting}.id(), turn{u.provider, provision.ID}.id(), u.reason())
			}
		}
	}
}

// stepsThatUse returns the IDs of the steps for which a use matters.
func (in *interleaver) stepsThatUse(m *member, u use) (ids []string) {
	if u.object == (bundle.Ref{}) {
		return []string{startStep}
	}
	for _, step := range stepsOf(m, u.object) {
		// As within one release, a configuration is written without waiting for its backend, unless it would block that.
		writesCaller := u.relation == callsService && step.Action.Writes()
		if !writesCaller || blocks(u, m) {
			ids = append(ids, step.ID)
		}
	}
	return ids
}

// blocks reports whether a member's webhook configuration would refuse the objects of its own backend's release while that is down.
func blocks(call use, caller *member) bool {
	failsClosed := slices.ContainsFunc(topology.WebhooksOf(caller.objects[call.object].Unstructured), func(w *topology.Webhook) bool {
		return !w.FailsOpen
	})
	return failsClosed && slices.ContainsFunc(call.provider.uses, func(u use) bool {
		return u.relation == isIntercepted && u.provided == call.object
	})
}

// waitsAfterBackends spells out that a wait for a webhook or a kind ends only once a peer's workload runs.
// Without that, a stated need could make the workload wait for the wait.
func (in *interleaver) waitsAfterBackends(m *member) {
	for _, u := range m.uses {
		servesWait := slices.Contains([]relation{callsService, isIntercepted, hasRuntimeKind}, u.relation)
		if !servesWait || u.provider.group != in.group {
			continue
		}
		for _, wait := range stepsOf(m, bundle.Ref{}) {
			for _, provision := range u.provider.plan.Steps {
				isBackend := provision.Ref == u.provided || u.relation == hasRuntimeKind
				if wait.Action == plan.Wait && hasWork(provision) && meta.IsWorkload(provision.Ref) && isBackend {
					in.Soft(turn{m, wait.ID}.id(), turn{u.provider, provision.ID}.id(), u.reason())
				}
			}
		}
	}
}

// keepStatedNeeds makes a member wait for all that it can of a release that the file puts before it.
func (in *interleaver) keepStatedNeeds(m *member) {
	for _, d := range m.stated(in.group.members) {
		for _, earlier := range d.on.plan.Steps {
			if hasWork(earlier) {
				in.Soft(turn{m, statedStep}.id(), turn{d.on, earlier.ID}.id(), statedReason)
			}
		}
	}
}

// contestedCRDs reports each CRD that two members have, and that one takes through several stages.
// That one would keep the CRD locked while it waits for the other, which waits for the lock.
func (g *group) contestedCRDs() (findings plan.Findings) {
	locking := []plan.Action{plan.Widen, plan.MoveStorage, plan.Migrate, plan.Narrow, plan.Detach}
	reported := sets.New[bundle.Ref]()
	for _, m := range g.members {
		for _, step := range m.plan.Steps {
			i := slices.IndexFunc(g.members, func(peer *member) bool { return peer != m && peer.has(step.Ref) })
			if i < 0 || !slices.Contains(locking, step.Action) || reported.Has(step.Ref) {
				continue
			}
			reported.Insert(step.Ref)
			findings = append(findings, plan.Finding{
				Severity: plan.Error, Code: code.Cycle, Ref: step.Ref, Origin: step.Origin,
				Summary: fmt.Sprintf("changes in stages in the release %s, and is also in %s; the two need each other", m.id(), g.members[i].id()),
				Hint:    "Keep the CRD in one of them",
			})
		}
	}
	return findings
}

func (in *interleaver) cycleFinding(cycle []graph.Link) plan.Finding {
	f := plan.Finding{
		Severity: plan.Error, Code: code.Cycle, Origin: in.byID[cycle[0].Step.ID].member.Origin,
		Summary: "the steps of releases that need each other cannot be ordered",
		Hint:    "Move one of these objects to the release that it waits for",
	}
	for _, link := range cycle {
		subject := cmp.Or(link.Step.Title, link.Step.Ref.String())
		f.Details = append(f.Details, fmt.Sprintf("%s: %s waits for the next line: %s", in.byID[link.Step.ID].member.id(), subject, link.Reason))
	}
	return f
}
