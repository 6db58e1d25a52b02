package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"dunnage.dev/dunnage/internal/lock"
	"dunnage.dev/dunnage/internal/rollout"
	"dunnage.dev/dunnage/internal/store"
	"dunnage.dev/dunnage/plan"
)

const (
	defaultTimeout = 5 * time.Minute
	// freshness is how long a plan may wait for its confirmation before it is made anew.
	freshness = 2 * time.Second
	// maxPlans bounds how often a run plans again because others got in first.
	maxPlans = 10
)

// Options say how a run is carried out.
type Options struct {
	Timeout time.Duration
	Confirm func(context.Context, *plan.Plan) error
	OnEvent func(plan.Event)
}

type run struct {
	*Release
	Options
	result *plan.Result
	events sync.Mutex

	// aim is the same for all tries at one change, and for the ways back from them.
	aim string

	lock *lock.Lock
	// waited is set when another run was waited for, so that what was read before is stale.
	waited bool
	// inherited is set when the run has found another's Lease, and has taken the lock after it.
	inherited bool
	// madeHome is set once the run has created the namespace of the record.
	madeHome bool
	// opened is set when the run has changed a webhook to get at its record.
	opened bool
	// skipped lists the webhooks that must fail closed again when the run ends.
	skipped []ownWebhook
	// dropped is set once the record is deleted.
	dropped bool
}

// Run takes the release to a goal. The result is never nil.
func (r *Release) Run(ctx context.Context, goal Goal, opts Options) (*plan.Result, error) {
	opts.Timeout = cmp.Or(opts.Timeout, defaultTimeout)
	n := &run{Release: r, Options: opts, result: &plan.Result{Outcome: plan.Refused}}
	err := n.carryOut(ctx, goal)
	n.closeWebhooks(ctx)
	if n.lock != nil {
		_ = n.lock.Release(ctx) // A Lease that is left behind expires.
	}
	if n.madeHome && n.result.Outcome == plan.Refused {
		n.result.Outcome = plan.Stopped
	}
	return n.result, err
}

func (n *run) emit(e plan.Event) {
	if n.OnEvent != nil {
		n.events.Lock()
		defer n.events.Unlock()
		e.Time = time.Now()
		n.OnEvent(e)
	}
}

func (n *run) carryOut(ctx context.Context, goal Goal) error {
	var confirmed []string
	p, l, err := n.commit(ctx, goal, func(p *prepared) error {
		if n.result.Plan, n.result.Revision = p.plan, p.plan.From; p.plan.Findings.Refused() {
			return ErrRefused
		}
		if !p.plan.HasChanges() {
			return errNoChanges
		}
		if n.Confirm != nil && !slices.Equal(confirmed, signature(p.plan)) {
			asked := time.Now()
			if err := n.Confirm(ctx, p.plan); err != nil {
				return err
			}
			if confirmed = signature(p.plan); time.Since(asked) > freshness {
				return errReplan
			}
		}
		// A permit for any object covers only those that the user has seen.
		p.Allow, n.aim = permitsOf(p), string(p.Operation)+"/"+p.Digest
		return nil
	})
	switch {
	case errors.Is(err, errNoChanges):
		n.collectLeftovers(ctx, goal, p.Record)
		return n.onlyWait(ctx, p)
	case err != nil:
		return err
	}
	goal.Allow = p.Allow
	return n.walkOrGoBack(ctx, goal, p, l)
}

// commit plans until an approved plan still holds under its locks, and writes its intent.
// Beside an error it returns the last plan, if there is one.
func (n *run) commit(ctx context.Context, goal Goal, approve func(*prepared) error) (p *prepared, l *ledger, err error) {
	for range maxPlans {
		if p, err = n.planAlone(ctx, goal); err != nil {
			return nil, nil, err
		}
		if err = approve(p); err == nil {
			err = n.takeLocks(ctx, p)
		}
		if err == nil && n.waited {
			continue
		}
		if err == nil {
			l, err = n.begin(ctx, p)
		}
		// Another run may come and go between a plan and its lock. The way back holds the lock already, and must not undo a successor's work.
		if overtaken := errors.Is(err, store.ErrFenced) && !p.GoingBack(); !overtaken && !errors.Is(err, errReplan) {
			return p, l, err
		}
	}
	return p, nil, errors.New("the cluster kept changing while the plan was made; run again")
}

// signature tells whether two plans ask the same of the user.
func signature(p *plan.Plan) []string {
	lines := []string{string(p.Operation)}
	for _, step := range p.Steps {
		if step.Action.Writes() {
			lines = append(lines, fmt.Sprint(step.ID, step.Action, step.Changes))
		}
	}
	for _, f := range p.Findings {
		if f.Severity == plan.Accepted {
			lines = append(lines, fmt.Sprint(f.Code, f.Ref, f.Affected))
		}
	}
	slices.Sort(lines)
	return lines
}

func permitsOf(p *prepared) []plan.Permit {
	var permits []plan.Permit
	for _, permit := range p.Allow {
		if permit.Object != "" {
			permits = append(permits, permit)
			continue
		}
		for _, f := range p.plan.Findings {
			if f.Severity == plan.Accepted && f.Code == permit.Code {
				permits = append(permits, plan.Permit{Code: f.Code, Object: f.Ref.Namespace + "/" + f.Ref.Name})
			}
		}
	}
	return permits
}

// onlyWait carries out a plan with no changes, which takes no lock.
func (n *run) onlyWait(ctx context.Context, p *prepared) error {
	if slices.ContainsFunc(p.plan.Steps, func(s plan.Step) bool { return s.Action == plan.Wait }) {
		if outcome := n.walk(ctx, p); outcome.Err != nil {
			return outcome.Err
		}
	}
	n.result.Outcome = plan.Unchanged
	return nil
}

func (n *run) walk(ctx context.Context, p *prepared) rollout.Outcome {
	ctx, stop := n.whileLocked(ctx)
	defer stop(nil)
	n.emit(plan.Event{Type: plan.EventWalking, Plan: p.plan})
	outcome := rollout.Walk(ctx, n.c, p.State, p.tasks, rollout.Options{Timeout: n.Timeout, Emit: n.emit, Lock: n.lock, Aim: n.aim, DropRecord: n.dropRecord})
	n.leaveWebhooksOpen(p.Items)
	n.result.Findings = append(n.result.Findings, outcome.Findings...)
	n.result.Backups = append(n.result.Backups, outcome.Backups...)
	return outcome
}
