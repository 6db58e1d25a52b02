package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/rollout"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// recordTime is how long the record may take to write once the walk is over, be it cancelled.
const recordTime = time.Minute

var (
	errReplan    = errors.New("the plan is out of date")
	errNoChanges = errors.New("the plan has no changes")
)

// begin writes the intent.
func (n *run) begin(ctx context.Context, p *prepared) (*ledger, error) {
	if !p.plan.Storage.StoresRecord {
		return nil, nil
	}
	n.keepKeys(p)
	var l *ledger
	err := n.pastOwnWebhooks(ctx, func() (err error) {
		l, err = n.intend(ctx, p.Decisions)
		return err
	})
	return l, err
}

func (n *run) dropRecord(ctx context.Context) error {
	if n.dropped {
		return nil
	}
	if n.lock != nil {
		_ = n.lock.FreeCRDs(ctx) // Once the record has gone, nothing would lead a later run to them.
	}
	if err := n.pastOwnWebhooks(ctx, func() error { return n.store.Delete(ctx) }); err != nil {
		return err
	}
	n.dropped = true
	if n.lock != nil {
		_ = n.lock.Release(ctx) // A Lease that is left behind expires.
	}
	return nil
}

func (n *run) walkOrGoBack(ctx context.Context, goal Goal, p *prepared, l *ledger) error {
	outcome := n.walk(ctx, p)
	outcome.Wrote = outcome.Wrote || n.madeHome
	recordErr := n.conclude(ctx, p, l, outcome)
	cause := errors.Join(outcome.Err, recordErr)
	switch {
	case cause == nil:
		n.result.Outcome = plan.Done
		return nil
	case !outcome.Wrote && recordErr == nil:
		return cause
	}
	n.result.Outcome = plan.Stopped
	if recordErr != nil || ctx.Err() != nil || !p.MayRollBack || l == nil {
		return cause
	}
	// A repair that fails has nothing else to go back to, nor has a takeover that has begun on Helm's record.
	if good := l.rec.LastGood(p.plan.To); outcome.Final || good != nil && good.Digest == p.Digest {
		return cause
	}
	n.emit(plan.Event{Type: plan.EventGoingBack, Message: cause.Error()})
	if err := n.goBack(ctx, goal, p); err != nil {
		return fmt.Errorf("%w; and going back failed: %w", cause, err)
	}
	n.result.Outcome = plan.WentBack
	return cause
}

// conclude records how a walk ended. One that wrote nothing leaves the record as it was.
func (n *run) conclude(ctx context.Context, p *prepared, l *ledger, outcome rollout.Outcome) error {
	interrupted := ctx.Err() != nil
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTime)
	defer cancel()
	untouched := outcome.Err != nil && !outcome.Wrote
	switch {
	case !p.Recorded:
		return nil
	case n.dropped, outcome.Err == nil && p.EndsRelease, untouched && p.Record == nil:
		if err := n.dropRecord(ctx); err != nil {
			return err
		}
		n.result.Revision = 0
		return nil
	case l == nil:
		return nil
	case untouched:
		l.rec = p.Record
		n.store.Mark(l.rec)
	case outcome.Err == nil:
		l.settle(outcome.Results, plan.Succeeded, "")
	case interrupted:
		l.settle(outcome.Results, plan.Interrupted, "its run was interrupted")
	default:
		l.settle(outcome.Results, plan.Failed, p.Secrets.Text(causeOf(outcome)))
	}
	n.result.Revision = l.rec.Latest().Number
	littered := kube.Ahead(p.Record != nil, func() (bool, error) { return n.store.Littered(ctx, l.rec) })
	if err := n.pastOwnWebhooks(ctx, func() error { return n.store.Save(ctx, l.rec) }); err != nil {
		return err
	}
	if p.Record != nil || n.inherited {
		if some, _ := littered(); some {
			_ = n.store.Collect(ctx, l.rec) // What it misses, the next run collects.
		}
	}
	return nil
}

// causeOf words a failure for the history, which outlasts the run's output.
func causeOf(outcome rollout.Outcome) string {
	i := slices.IndexFunc(outcome.Findings, func(f plan.Finding) bool { return f.Severity == plan.Error })
	if i < 0 {
		return outcome.Err.Error()
	}
	summary, _, _ := strings.Cut(outcome.Findings[i].Summary, "\n")
	return fmt.Sprintf("%v: %.300s", outcome.Err, summary)
}

// goBack returns to the last good revision, or to nothing. It accepts no loss,
// but what the failed run was allowed to recreate, or to delete with no search for volumes, it may too.
func (n *run) goBack(ctx context.Context, failed Goal, p *prepared) error {
	goal := Goal{Operation: plan.OpRollback, undoing: p.plan.To, Mode: model.Mode{NoHooks: failed.NoHooks}, Policy: model.Policy{
		NoWait: failed.NoWait, OnlyCRDs: failed.OnlyCRDs, SkipCRDs: failed.SkipCRDs, BackupDir: failed.BackupDir,
		Allow: slices.DeleteFunc(slices.Clone(failed.Allow), func(p plan.Permit) bool {
			return p.Code != code.ImmutableField && p.Code != code.VolumesUnchecked
		}),
	}}
	back, l, err := n.commit(ctx, goal, func(p *prepared) error {
		if p.shown.Findings.Refused() {
			return errors.New("it would do harm")
		}
		return nil
	})
	if back != nil {
		for _, f := range back.shown.Findings {
			if f.Severity != plan.Unchecked && f.Code != code.ServerWarning {
				n.result.Findings = append(n.result.Findings, f)
			}
		}
	}
	if err != nil {
		return err
	}
	outcome := n.walk(ctx, back)
	return errors.Join(outcome.Err, n.conclude(ctx, back, l, outcome))
}
