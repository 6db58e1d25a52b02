package dunnage

import (
	"context"
	"errors"

	"dunnage.dev/dunnage/internal/command/restore"
	"dunnage.dev/dunnage/plan"
)

// RestoreOptions are the settings of [Client.Restore]. The zero value is safe: it only creates the objects that are missing.
type RestoreOptions struct {
	DataOptions
	// WithCRDs creates a missing CRD as it was backed up, and widens one that would prune or refuse the objects.
	WithCRDs bool
	// Overwrite replaces the objects that exist, after a backup of them.
	Overwrite bool
	// Confirm, if set, is shown a plan that has changes and no errors before
	// anything is written. The restore goes ahead only if it returns nil.
	Confirm func(context.Context, *plan.RestorePlan) error
}

// Restore brings back the objects of a backup, each in its own namespace, with its status and its owner references. It
// writes nothing if a CRD would prune or refuse an object. The namespace that is given takes only the lock on a CRD
// that is widened, and the backup of what is overwritten.
//
// The result is never nil. If its outcome is Stopped, restore again: that finishes the objects that were begun.
func (c *Client) Restore(ctx context.Context, namespace string, b *Backup, opts RestoreOptions) (*plan.RestoreResult, error) {
	result := &plan.RestoreResult{Outcome: plan.Refused}
	if b == nil || b.archive == nil {
		return result, errors.New("a restore needs a backup that has been opened")
	}
	if err := opts.check(namespace, opts.Confirm != nil); err != nil {
		return result, err
	}
	checked, err := restore.Check(ctx, c.cluster, b.archive, restore.Options{
		WithCRDs: opts.WithCRDs, Overwrite: opts.Overwrite, Allow: opts.Allow,
	})
	if err != nil {
		return result, err
	}
	result.Plan = new(checked.RestorePlan)
	if outcome, err := opts.outcomeOfPlan(result.Plan.Findings, result.Plan.HasChanges()); outcome != "" {
		result.Outcome = outcome
		return result, err
	}
	if opts.Confirm != nil {
		if err := opts.Confirm(ctx, result.Plan); err != nil {
			return result, err
		}
	}
	restored, err := restore.Run(ctx, checked, restore.RunOptions{
		Target: opts.backupTarget(namespace),
		Lock:   opts.lockOptions(),
		OnProgress: func(done, total int) {
			opts.report(plan.Progress{Activity: plan.Restoring, Done: done, Total: total})
		},
	})
	result.Outcome, result.Restored = plan.Done, &restored
	if err != nil {
		result.Outcome = plan.Stopped
	}
	return result, err
}
