package engine

import (
	"context"

	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

// recordInputs serves an upgrade with no changes whose objects now come from other files, as when a values file has been
// split in two. The guard against slips has to miss those files in the next run, so they are noted on the last revision.
// A failure is ignored: the release is as the user wants it, who may not even be allowed to write.
func (n *run) recordInputs(ctx context.Context, p *prepared) {
	latest := p.Record.Latest()
	if p.Operation != plan.OpUpgrade || latest == nil {
		return
	}
	before, now := inputs.Of(latest.Sources), inputs.Of(p.Bundle.Sources)
	bothKnown := len(before.Sources) > 0 && len(now.Sources) > 0
	if !bothKnown || !inputs.Differ(before, now) {
		return
	}
	if n.lock == nil {
		held, err := lock.Acquire(ctx, n.c, n.name.Namespace, n.name.Name, n.lockOptions())
		if err != nil {
			return
		}
		n.lock = held
	}
	now.AttachTo(latest.Sources)
	_ = n.store.Save(ctx, p.Record) // It is fenced if another run has come between the plan and the lock.
}
