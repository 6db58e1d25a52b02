package reconciler

import (
	"context"
	"errors"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/plan"
)

// repairLastGood returns the release to its last good revision, while the desired bundle cannot be applied.
// It corrects drift, and undoes a run that stopped part way. transient says whether an error is worth an early retry.
func (r *reconciliation) repairLastGood(ctx context.Context, status Status) (transient bool, err error) {
	revision, needed := r.revisionToRepair(status)
	if !needed {
		return false, nil
	}
	options := dunnage.Options{Timeout: r.spec.Options.Timeout, NoWait: true, NoRollback: true, NoHooks: r.spec.Options.NoHooks}
	run := r.trackRun(ctx, &options, "", "")
	result, err := r.library.Rollback(ctx, r.spec.Release, revision, options)
	run.finish(ctx, result)
	switch {
	case err == nil, run.waitsOnly:
		return false, nil
	case errors.Is(err, dunnage.ErrRefused):
		return mayBeTransient(result.Plan.Findings), errors.New(summarize(result.Plan.Findings))
	}
	return !run.executing, err
}

// revisionToRepair returns the revision to roll back to. Revision zero undoes a first install.
func (r *reconciliation) revisionToRepair(status Status) (revision int, needed bool) {
	correctionRefused := r.applied != nil && status.Reason == v1.ReasonRefused // A repair would be the same run again.
	if !r.recordRead || !r.controlsRelease() || correctionRefused {
		return 0, false
	}
	latest, good := r.record.Latest(), r.record.LastGood(r.record.Next())
	if good != nil && latest.Digest == good.Digest {
		// A repair that has failed is repeated only after new drift, because each try would add a revision.
		return good.Number, latest.State != plan.Failed || r.triggers.has(drifted)
	}

	// A run has stopped part way. It is undone only when it is certain that no later run will finish it.
	if r.spec.Options.NoRollback {
		return 0, false
	}
	rollbackBegan := status.Reason == v1.ReasonWentBack
	if good == nil {
		return 0, rollbackBegan
	}
	needsUser := status.Stalled && status.Reason != v1.ReasonFailed && !mayBeTransient(status.Findings)
	return good.Number, rollbackBegan || needsUser
}
