package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/rollout"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/store"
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
	// showSecrets holds for the whole run, its automatic rollback included.
	showSecrets bool

	// aim is the same for all tries at one change, and for the ways back from them.
	aim string

	lock *lock.Lock
	// waited is set when another run was waited for, so that what was read before is stale.
	waited bool
	// inherited is set when the run has found another's Lease, and has taken the lock after it.
	inherited bool
	// madeHome is set once the run has created the namespace of the record.
	madeHome bool
	// guards are the webhooks from which the run may exempt its record and lock.
	guards []*topology.Webhook
	// exempted has the webhook configurations that may have an exemption.
	exempted []bundle.Ref
	// exempting is held while an exemption is added, which steps that run side by side may ask for.
	exempting sync.Mutex
	// dropped is set once the record is deleted, or if its namespace is taking it.
	dropped bool
}

// Run takes the release to a goal. The result is never nil.
func (r *Release) Run(ctx context.Context, goal Goal, opts Options) (*plan.Result, error) {
	opts.Timeout = cmp.Or(opts.Timeout, defaultTimeout)
	n := &run{Release: r, Options: opts, showSecrets: goal.ShowSecrets, result: &plan.Result{Outcome: plan.Refused}, dropped: isOfRemains(ctx)}
	ctx, stop := lock.Guard(ctx)
	goal.After = model.Expected{} // A run acts on the cluster as it is.
	defer stop()
	err := n.carryOut(ctx, goal)
	if err != nil && errors.Is(context.Cause(ctx), lock.ErrLost) {
		err = fmt.Errorf("%w, so this run has stopped writing; another may have taken over", lock.ErrLost)
	}
	n.protectStored(ctx)
	if n.lock != nil {
		_ = n.lock.Release(ctx) // A Lease that is left behind expires.
	}
	n.removeExemptions(ctx)
	if n.madeHome && n.result.Outcome == plan.Refused {
		n.result.Outcome = plan.Stopped
	}
	n.result.Findings = n.redactor().Findings(n.result.Findings)
	return n.result, n.redactor().Error(err)
}

// redactor is for all that leaves the run, apart from its plans, which the planner has redacted.
func (n *run) redactor() *redact.Redactor { return n.secrets.Unless(n.showSecrets) }

func (n *run) emit(e plan.Event) {
	if n.OnEvent != nil {
		n.events.Lock()
		defer n.events.Unlock()
		e.Time = time.Now()
		n.OnEvent(n.redactor().Event(e))
	}
}

// commit plans until an approved plan still holds under its locks, and writes its intent.
// Beside an error it returns the last plan, if there is one.
func (n *run) commit(ctx context.Context, goal Goal, approve func(*prepared) error) (p *prepared, l *ledger, err error) {
	goal.ShowSecrets = n.showSecrets
	for range maxPlans {
		if p, err = n.planAlone(ctx, goal); err != nil {
			return nil, nil, err
		}
		if err = approve(p); err == nil {
			n.approveExemptions(p)
			err = n.takeLocks(ctx, p)
		}
		if err == nil && n.waited {
			continue
		}
		if err == nil {
			l, err = n.begin(ctx, p)
		}
		// Another run may come and go between a plan and its lock. The way back holds the lock already, and must not undo a successor's work.
		if overtaken := errors.Is(err, store.ErrFenced) && !p.MustFinish; !overtaken && !errors.Is(err, errReplan) {
			return p, l, err
		}
	}
	return p, nil, errors.New("the cluster kept changing while the plan was made; run again")
}

// onlyWait carries out a plan with no changes, which takes no lock.
func (n *run) onlyWait(ctx context.Context, p *prepared) error {
	if slices.ContainsFunc(p.shown.Steps, func(s plan.Step) bool { return s.Action == plan.Wait }) {
		if outcome := n.walk(ctx, p); outcome.Err != nil {
			return outcome.Err
		}
	}
	n.result.Outcome = plan.Unchanged
	return nil
}

func (n *run) walk(ctx context.Context, p *prepared) rollout.Outcome {
	n.emit(plan.Event{Type: plan.EventWalking, Plan: p.shown})
	outcome := rollout.Walk(ctx, n.c, p.plan, rollout.Options{Earlier: p.earlier, Timeout: n.Timeout, Emit: n.emit, Lock: n.lock, Aim: n.aim, DropRecord: n.dropRecord,
		PastOwnWebhooks: n.pastOwnWebhooks})
	n.result.Findings = append(n.result.Findings, outcome.Findings...)
	n.result.Backups = append(n.result.Backups, outcome.Backups...)
	outcome.Findings = p.Secrets.Findings(outcome.Findings) // The history gets the first line of one, cut.
	return outcome
}
