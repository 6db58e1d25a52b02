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
	"dunnage.dev/dunnage/internal/engine/rollout"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

const (
	defaultTimeout = 5 * time.Minute
	// cleanUpTimeout bounds the writes that follow a walk, which are made even if the run is cancelled.
	cleanUpTimeout = time.Minute
	// maxPlans bounds how often a run plans again because another run got in first.
	maxPlans = 10
)

var (
	errReplan    = errors.New("the plan is out of date")
	errNoChanges = errors.New("the plan has no changes")
)

// Options say how a run is carried out.
type Options struct {
	Timeout time.Duration
	Confirm func(context.Context, *plan.Plan) error
	OnEvent func(plan.Event)
	// AwaitTurn, if set, is rollout.Options.AwaitTurn for the run's own plan. The automatic rollback waits for nobody.
	AwaitTurn func(ctx context.Context, step string, waiting func(message string)) error
	// TrustLastPlan lets the run go by the last plan of PlanAhead if that had no changes, and no other run shows.
	TrustLastPlan bool
}

// run is the state of one call of Run, its automatic rollback included.
type run struct {
	*Release
	Options
	result      *plan.Result
	showSecrets bool
	// emitting keeps steps that run concurrently from calling OnEvent at the same time.
	emitting sync.Mutex
	progress progress

	// confirmed is the last plan that the user has confirmed.
	confirmed *plan.Plan
	// changeID identifies a change across its retries and its rollback, so that their backups are kept as one series.
	changeID string

	// lock is nil until the release is locked.
	lock *lock.Lock
	// stale is set when the run has waited for another, or lost a race to it, so that it has to plan again.
	stale bool
	// foundLease is set when the run has found the Lease of another, which may have been killed before it had cleaned up.
	foundLease bool
	// createdNamespace is set once the run has created the release's namespace.
	createdNamespace bool
	// recordDeleted is set once the record is deleted, or if it is being deleted with its namespace.
	recordDeleted bool

	exemptions exemptions
}

// Run takes the release to a goal. The result is never nil.
func (r *Release) Run(ctx context.Context, goal Goal, opts Options) (*plan.Result, error) {
	opts.Timeout = cmp.Or(opts.Timeout, defaultTimeout)
	goal.InStack = opts.AwaitTurn != nil
	goal.Served = nil // A run may plan many times, and long after that was read.
	ctx, stop := lock.Guard(ctx)
	defer stop()
	current := &run{
		Release: r, Options: opts, showSecrets: goal.ShowSecrets,
		result: &plan.Result{Outcome: plan.Refused}, recordDeleted: inTerminatingNamespace(ctx),
	}

	err := current.execute(ctx, goal)
	if err != nil && errors.Is(context.Cause(ctx), lock.ErrLost) {
		err = fmt.Errorf("%w, so this run has stopped writing; another may have taken over", lock.ErrLost)
	}
	current.cleanUp(ctx)

	result := current.result
	if current.createdNamespace && result.Outcome == plan.Refused {
		result.Outcome = plan.Stopped // Refused would promise that nothing was written.
	}
	result.Findings = current.redactor().Findings(result.Findings)
	return result, current.redactor().Error(err)
}

// execute plans, walks the plan, records the outcome, and rolls back if the walk has failed.
func (r *run) execute(ctx context.Context, goal Goal) error {
	p, draft, err := r.begin(ctx, goal, r.approve)
	if errors.Is(err, errNoChanges) {
		return r.finishUnchanged(ctx, goal, p)
	}
	if err != nil {
		return err
	}
	r.changeID = changeIDOf(p, draft)

	outcome := r.walk(ctx, p)
	outcome.Wrote = outcome.Wrote || r.createdNamespace
	rollsBack := outcome.Err != nil && outcome.Wrote && ctx.Err() == nil && canRollBack(p, draft, outcome)
	if rollsBack {
		r.exemptions.approve(p.plan.ExemptToRollBack) // The rollback plans from the record, so it begins with recording the failure.
	}
	recordErr := r.conclude(ctx, p, draft, outcome)
	cause := errors.Join(outcome.Err, recordErr)
	if cause == nil {
		r.result.Outcome = plan.Done
		return nil
	}
	if !outcome.Wrote && recordErr == nil {
		return cause // Nothing has changed, so the outcome stays Refused.
	}

	r.result.Outcome = plan.Stopped
	if recordErr != nil || ctx.Err() != nil || !rollsBack {
		return cause
	}
	r.emit(plan.Event{Type: plan.EventGoingBack, Message: cause.Error()})
	if err := r.rollBack(ctx, goal, p); err != nil {
		return fmt.Errorf("%w; and the rollback failed: %w", cause, err)
	}
	r.result.Outcome = plan.WentBack
	if r.recordDeleted {
		r.leaveFailedInstall(ctx, r.causeOf(p, outcome))
	}
	return cause
}

// begin plans until an approved plan is still valid under its locks, and then writes the intent to the record.
// The draft is nil for a run that stores no record. With an error, begin still returns the last plan, if there is one.
func (r *run) begin(ctx context.Context, goal Goal, approve approver) (p *prepared, draft *recordDraft, err error) {
	goal.ShowSecrets = r.showSecrets
	for range maxPlans {
		p, err = r.planWhenIdle(ctx, goal)
		if err != nil {
			return nil, nil, err
		}
		draft, err = r.commitTo(ctx, p, approve)
		// Another run may start and finish between a plan and its lock. An automatic rollback has the lock
		// already, so a changed record means that it has lost the lock, and it must not undo its successor's work.
		overtaken := errors.Is(err, store.ErrFenced) && !p.MustFinish
		if !overtaken && !errors.Is(err, errReplan) {
			return p, draft, err
		}
	}
	return p, nil, errors.New("the cluster kept changing while the plan was made; run again")
}

// commitTo has a plan approved, takes its locks, and writes its intent. It returns errReplan if the plan is out of date by then.
func (r *run) commitTo(ctx context.Context, p *prepared, approve approver) (*recordDraft, error) {
	if err := approve(ctx, p); err != nil {
		return nil, err
	}
	r.approveExemptions(p)
	if err := r.takeLocks(ctx, p); err != nil {
		return nil, err
	}
	if r.stale {
		return nil, errReplan
	}
	if !p.plan.Storage.StoresRecord {
		return nil, nil
	}
	r.noteDeletedNamespaces(p)
	var draft *recordDraft
	err := r.withExemption(ctx, func() (err error) {
		draft, err = r.writeIntent(ctx, p)
		return err
	})
	return draft, err
}

func changeIDOf(p *prepared, draft *recordDraft) string {
	if draft != nil && draft.record.Latest().Manifest.Key() != "" {
		// Backups show a hash of the ID. The bundle's digest would let their reader confirm a guess at an encrypted value.
		return string(p.Operation) + "/" + string(draft.record.Latest().Manifest)
	}
	return string(p.Operation) + "/" + p.Digest
}

// walk carries out the steps of a plan.
func (r *run) walk(ctx context.Context, p *prepared) rollout.Outcome {
	r.emit(plan.Event{Type: plan.EventWalking, Plan: p.shown})
	options := rollout.Options{
		Earlier: p.earlier, Timeout: r.Timeout, Emit: r.emit, Lock: r.lock, ChangeID: r.changeID,
		DropRecord: r.deleteRecord, WithExemption: r.withExemption, ReadHookLogs: p.Operation == plan.OpTest,
	}
	if !p.MustFinish {
		options.AwaitTurn = r.AwaitTurn
	}
	outcome := rollout.Walk(ctx, r.cluster, p.plan, options)
	r.progress.reset()
	r.result.Findings = append(r.result.Findings, outcome.Findings...)
	r.result.Backups = append(r.result.Backups, outcome.Backups...)
	// The history stores the beginning of one finding. Once a secret is cut in half, it could not be recognised any more.
	outcome.Findings = p.Secrets.Findings(outcome.Findings)
	return outcome
}

// finishUnchanged carries out a plan with no changes. At most it waits for objects to be ready, which takes no lock.
func (r *run) finishUnchanged(ctx context.Context, goal Goal, p *prepared) error {
	r.recordInputs(ctx, p)
	r.recordDetails(ctx, p)
	r.collectLeftovers(ctx, goal, p.Record)
	if slices.ContainsFunc(p.shown.Steps, func(step plan.Step) bool { return step.Action == plan.Wait }) {
		if outcome := r.walk(ctx, p); outcome.Err != nil {
			return outcome.Err
		}
	}
	r.result.Outcome = plan.Unchanged
	return nil
}

// cleanUp ends every run, whatever its outcome.
func (r *run) cleanUp(ctx context.Context) {
	r.encryptStored(ctx)
	if r.lock != nil {
		_ = r.lock.Release(ctx) // A Lease that is left behind expires.
	}
	r.removeExemptions(ctx) // This comes last, since deleting the Lease may need an exemption.
}

// redactor is for all that leaves the run, apart from its plans, which are redacted already.
func (r *run) redactor() *redact.Redactor { return r.secrets.Unless(r.showSecrets) }

// mayQuoteSecret reports whether the walk's messages about an object may have values that no redactor finds afterwards.
// With --show-secrets, the walk leaves in what the server quotes of a Secret, even a value that is too common to search for.
func (r *run) mayQuoteSecret(ref bundle.Ref) bool { return r.showSecrets && meta.IsSecret(ref) }

// emit tells the user of an event, and whoever reads the run's Lease.
func (r *run) emit(event plan.Event) {
	event.Time = time.Now()
	r.publish(event)
	r.tellUser(event)
}

func (r *run) tellUser(event plan.Event) {
	if r.OnEvent == nil {
		return
	}
	r.emitting.Lock()
	defer r.emitting.Unlock()
	event.Time = time.Now()
	r.OnEvent(r.redactor().Event(event))
}

// report adds a finding to the result, and tells the user of it at once.
func (r *run) report(finding plan.Finding) {
	r.result.Findings = append(r.result.Findings, finding)
	r.emit(plan.Event{Type: plan.EventNoted, Ref: finding.Ref, Finding: &finding})
}
