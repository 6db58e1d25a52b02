package engine

import (
	"context"

	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

// recordInputs serves an upgrade with no changes whose objects now come from other files, as when a values file has been
// split in two. The next run has to notice if one of those files is left out by mistake, so they are noted on the last revision.
// A failure is ignored, since the release is up to date and the user may have no permission to write.
func (r *run) recordInputs(ctx context.Context, p *prepared) {
	latest := p.Record.Latest()
	if p.Operation != plan.OpUpgrade || latest == nil {
		return
	}
	before, now := inputs.Of(latest.Sources), inputs.Of(p.Bundle.Sources)
	bothKnown := len(before.Sources) > 0 && len(now.Sources) > 0
	if !bothKnown || !inputs.Differ(before, now) {
		return
	}
	if r.lock == nil {
		acquired, err := lock.Acquire(ctx, r.cluster, r.name.Namespace, r.name.Name, r.lockOptions())
		if err != nil {
			return
		}
		r.lock = acquired
	}
	now.AttachTo(latest.Sources)
	_ = r.store.Save(ctx, p.Record) // The save fails if another run has changed the record since the plan was made.
}
