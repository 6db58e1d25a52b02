package engine

import (
	"context"
	"errors"
	"slices"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/rollout"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// canRollBack reports whether a walk that has failed is followed by an automatic rollback.
func canRollBack(p *prepared, draft *recordDraft, outcome rollout.Outcome) bool {
	if !p.MayRollBack || draft == nil {
		return false
	}
	if outcome.Final {
		return false // For example, a takeover has begun to delete Helm's record.
	}
	// A run that applies the last good bundle again, to repair drift, has nothing else to roll back to.
	good := draft.record.LastGood(p.plan.To)
	return good == nil || good.Digest != p.Digest
}

// rollBack returns to the last good revision, or removes a first install. It plans and walks like any other run, but asks nobody.
func (r *run) rollBack(ctx context.Context, failedGoal Goal, failed *prepared) error {
	p, draft, err := r.begin(ctx, rollbackGoal(failedGoal, failed.plan), approveRollback)
	if p != nil {
		for _, f := range p.shown.Findings {
			if f.Severity != plan.Unchecked && f.Code != code.ServerWarning {
				r.result.Findings = append(r.result.Findings, f)
			}
		}
	}
	if err != nil {
		return err
	}
	outcome := r.walk(ctx, p)
	return errors.Join(outcome.Err, r.conclude(ctx, p, draft, outcome))
}

// rollbackGoal has the scope of the failed run, and accepts no loss of data. Only two permits carry over:
// what the failed run was allowed to recreate, or to delete with no search for volumes, the rollback may too.
func rollbackGoal(goal Goal, failed *model.Plan) Goal {
	permits := slices.DeleteFunc(slices.Clone(failed.Allow), func(permit plan.Permit) bool {
		return permit.Code != code.ImmutableField && permit.Code != code.VolumesUnchecked
	})
	return Goal{
		Operation:      plan.OpRollback,
		failedRevision: failed.To,
		Mode:           model.Mode{NoHooks: goal.NoHooks},
		Policy: model.Policy{
			NoWait: goal.NoWait, OnlyCRDs: goal.OnlyCRDs, SkipCRDs: goal.SkipCRDs, BackupDir: goal.BackupDir, Allow: permits,
		},
	}
}

func approveRollback(_ context.Context, p *prepared) error {
	if p.shown.Findings.Refused() {
		return errors.New("it would do harm")
	}
	return nil
}
