package stack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/approval"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// NotStarted is the outcome of a release that was not run, because one that it needs did not succeed, or the run was interrupted.
const NotStarted plan.Outcome = "not-started"

const (
	// maxRunning bounds the groups that run at a time, and so the memory that their plans take.
	maxRunning = 16
	// freshness is how long a plan with no changes is trusted. After that each release is planned again.
	freshness = 2 * time.Second
)

// Result is what a run of a stack did.
type Result struct {
	// Outcome is Done or Unchanged if every release succeeded, and Refused if nothing was changed. It is WentBack if each
	// release that failed was rolled back, and Stopped if the stack should be run again as it is.
	Outcome  plan.Outcome    `json:"outcome"`
	Releases []ReleaseResult `json:"releases"`
}

// ReleaseResult is how one release's run ended.
type ReleaseResult struct {
	Release plan.Release `json:"release"`
	plan.Result
	// Err is nil if the release succeeded or was not started.
	Err error `json:"-"`
	// Notes is the bundle's text for the user, after a run that has applied it.
	Notes string `json:"notes,omitempty"`
	// BlockedBy are the releases whose failure kept this one from starting.
	BlockedBy []plan.Release `json:"blockedBy,omitempty"`
}

// Succeeded reports whether the release is as the stack has it.
func (r ReleaseResult) Succeeded() bool {
	return r.Err == nil && r.Outcome != NotStarted
}

// Observer follows a run. Its functions may be nil, and are called one at a time.
type Observer struct {
	// Confirm is asked if a release turns out to do more than the stack's plan showed. If it is nil, the release goes ahead.
	Confirm func(context.Context, *plan.Plan) error
	// OnStart is called when a release's run begins, and OnEvent with each of its events.
	OnStart func(plan.Release)
	OnEvent func(plan.Release, plan.Event)
	// OnEnd is called for every release, also for one that was not started.
	OnEnd func(ReleaseResult)
}

// run is the state of one call of Run.
type run struct {
	*Plan
	Observer
	states map[*member]*state
	// calling is locked while a function of the Observer runs. Confirm has a lock of its own, so that runs go on while it waits.
	calling, asking sync.Mutex
}

// Run carries out a plan that PlanApply or PlanDelete has returned, once. Each release is planned again when its turn comes.
// A release that fails rolls back alone: those that need it do not start, and the others finish.
func (p *Plan) Run(ctx context.Context, observer Observer) *Result {
	if p.Refused() {
		return &Result{Outcome: plan.Refused, Releases: []ReleaseResult{}}
	}
	r := &run{Plan: p, Observer: observer, states: map[*member]*state{}}
	for _, g := range p.groups {
		for _, m := range g.members {
			r.states[m] = newState(m)
		}
	}
	slots := semaphore.NewWeighted(maxRunning)
	var groups sync.WaitGroup
	for _, g := range p.groups {
		groups.Go(func() { r.runGroup(p.withSecrets(ctx), g, slots) })
	}
	groups.Wait()

	result := &Result{Releases: []ReleaseResult{}}
	for _, g := range p.groups {
		for _, m := range g.members {
			if m.plan == nil {
				continue
			}
			ended := r.states[m].result
			if !m.removed && ended.Outcome == plan.Done {
				ended.Notes = p.redactor().Text(m.bundle.Notes)
			}
			result.Releases = append(result.Releases, ended)
		}
	}
	result.Outcome = outcomeOf(result.Releases, ctx.Err() != nil)
	return result
}

func (r *run) runGroup(ctx context.Context, g *group, slots *semaphore.Weighted) {
	var blockers []plan.Release
	for _, m := range g.members {
		blockers = append(blockers, r.awaitNeeds(m)...)
	}
	starts := g.members
	if g.turns != nil {
		starts = g.turns.starts
	}
	if len(blockers) == 0 && slots.Acquire(ctx, 1) == nil {
		defer slots.Release(1)
	}
	var members sync.WaitGroup
	for _, m := range starts {
		if len(blockers) == 0 {
			if peer, err := r.awaitTurn(ctx, turn{m, startStep}, func(string) {}); err != nil && peer != nil {
				blockers = []plan.Release{peer.id()}
			}
		}
		if len(blockers) > 0 || ctx.Err() != nil {
			r.end(m, ReleaseResult{Release: m.id(), Result: plan.Result{Outcome: NotStarted}, BlockedBy: distinct(blockers)})
			continue
		}
		members.Go(func() { r.end(m, r.runMember(ctx, m)) })
		if r.states[m].await(context.WithoutCancel(ctx), startStep) != nil {
			blockers = []plan.Release{m.id()}
		}
	}
	members.Wait()
}

// awaitNeeds waits for the members of other groups that a member needs. It returns the releases whose failure blocks it.
func (r *run) awaitNeeds(m *member) (blockers []plan.Release) {
	for _, d := range m.needs {
		if d.on.group == m.group || !m.waitsFor(d) {
			continue
		}
		other := r.states[d.on]
		if d.forNamespace {
			<-other.steps[startStep].done // If the other has failed before that, this member creates the namespace itself.
			continue
		}
		<-other.ended
		switch {
		case other.result.Succeeded():
		case other.result.Outcome == NotStarted:
			blockers = append(blockers, other.result.BlockedBy...)
		default:
			blockers = append(blockers, d.on.id())
		}
	}
	return blockers
}

func distinct(releases []plan.Release) []plan.Release {
	byName := func(a, b plan.Release) int { return strings.Compare(a.String(), b.String()) }
	return slices.Compact(slices.SortedFunc(slices.Values(releases), byName))
}

// awaitTurn waits until a step of a member in a group may begin. It fails, and names the peer, if that will never be.
func (r *run) awaitTurn(ctx context.Context, t turn, waiting func(message string)) (*member, error) {
	if t.member.group.turns == nil {
		return nil, nil
	}
	for _, a := range t.member.group.turns.before(t) {
		peer := r.states[a.member]
		if !peer.isSettled(a.step) {
			waiting(fmt.Sprintf("the release %s has yet to get to %s", a.member.id(), peer.steps[a.step].subject))
		}
		if err := peer.await(ctx, a.step); errors.Is(err, errPeerFailed) {
			return a.member, fmt.Errorf("it needs the release %s, which has failed: %s", a.member.id(), a.reason)
		} else if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (r *run) runMember(ctx context.Context, m *member) ReleaseResult {
	if m.plan == nil {
		return ReleaseResult{Release: m.id(), Result: plan.Result{Outcome: plan.Unchanged}}
	}
	if err := permit.CheckNamed(m.goal.Allow, r.Confirm != nil); err != nil {
		return ReleaseResult{Release: m.id(), Result: plan.Result{Outcome: plan.Refused}, Err: err}
	}
	r.call(r.OnStart != nil, func() { r.OnStart(m.id()) })
	goal := m.goal
	goal.Served, goal.Expected = nil, expectedDuringRun(m)
	options := engine.Options{
		Timeout:       cmp.Or(r.options.Timeout, m.Timeout),
		TrustLastPlan: !r.HasChanges() && time.Since(r.made) < freshness,
		OnEvent: func(event plan.Event) {
			r.states[m].follow(event)
			r.call(r.OnEvent != nil, func() { r.OnEvent(m.id(), event) })
		},
		AwaitTurn: func(ctx context.Context, step string, waiting func(string)) error {
			_, err := r.awaitTurn(ctx, turn{m, step}, waiting)
			return err
		},
	}
	if r.Confirm != nil {
		options.Confirm = func(ctx context.Context, now *plan.Plan) error { return r.confirm(ctx, m, now) }
	}
	result, err := m.engine.Run(ctx, goal, options)
	if m.removed && errors.Is(err, engine.ErrNotFound) { // Another run was quicker.
		result.Outcome, err = plan.Unchanged, nil
	}
	if !m.removed && result.Revision > 0 && ctx.Err() == nil {
		result.Findings = append(result.Findings, r.membership.join(ctx, m)...)
	}
	return ReleaseResult{Release: m.id(), Result: *result, Err: err}
}

// expectedDuringRun returns what a member's run may count on although the cluster does not show it yet: what the others of its
// group are writing meanwhile. Everything else has happened by then. The member's own objects are always read as they are.
func expectedDuringRun(m *member) model.Expected {
	var ofPeers []model.Expected
	for _, peer := range m.group.members {
		if peer != m {
			ofPeers = append(ofPeers, peer.leaves)
		}
	}
	expected := model.InTurn(ofPeers...).Without(func(ref bundle.Ref) bool { return m.has(ref) || ref == meta.NamespaceRef(m.Namespace) })
	expected.RuntimeKinds = m.goal.Expected.RuntimeKinds
	expected.Rewritten = maps.Clone(m.goal.Expected.Rewritten)
	maps.DeleteFunc(expected.Rewritten, func(ref bundle.Ref, _ *unstructured.Unstructured) bool {
		return !slices.ContainsFunc(m.group.members, func(peer *member) bool { return peer.has(ref) })
	})
	return expected
}

func (r *run) confirm(ctx context.Context, m *member, now *plan.Plan) error {
	if approval.Covers(m.plan, now) {
		return nil
	}
	r.asking.Lock()
	defer r.asking.Unlock()
	return r.Confirm(ctx, now)
}

func (r *run) end(m *member, result ReleaseResult) {
	r.call(r.OnEnd != nil && m.plan != nil, func() { r.OnEnd(result) })
	r.states[m].end(result)
}

func (r *run) call(isSet bool, fn func()) {
	if isSet {
		r.calling.Lock()
		defer r.calling.Unlock()
		fn()
	}
}

func outcomeOf(releases []ReleaseResult, interrupted bool) plan.Outcome {
	seen := sets.New[plan.Outcome]()
	for _, r := range releases {
		seen.Insert(r.Outcome)
	}
	succeeded := !slices.ContainsFunc(releases, func(r ReleaseResult) bool { return !r.Succeeded() })
	switch {
	case succeeded && seen.Has(plan.Done):
		return plan.Done
	case succeeded:
		return plan.Unchanged
	case !seen.HasAny(plan.Done, plan.WentBack, plan.Stopped):
		return plan.Refused
	case interrupted || seen.HasAny(plan.Stopped, plan.Refused):
		return plan.Stopped
	}
	return plan.WentBack
}
