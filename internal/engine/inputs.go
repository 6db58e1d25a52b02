package engine

import (
	"context"

	"dunnage.dev/dunnage/internal/object/provenance"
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
	if !r.tryLock(ctx) {
		return
	}
	now.AttachTo(latest.Sources)
	_ = r.store.Save(ctx, p.Record) // The save fails if another run has changed the record since the plan was made.
}

// recordDetails serves an upgrade with no changes of a chart that release 0.1.0 installed. That stored no versions, computed
// values or test hooks, so they are added to the last revision. A failure is ignored, as in recordInputs.
func (r *run) recordDetails(ctx context.Context, p *prepared) {
	latest := p.Record.Latest()
	if p.Operation != plan.OpUpgrade || latest == nil || latest.Charts != nil {
		return
	}
	charts := provenance.ChartsOf(p.Bundle)
	if len(charts) == 0 || !r.tryLock(ctx) {
		return
	}
	manifest, err := r.store.Manifest(ctx, latest.Manifest)
	if err != nil {
		return
	}
	manifest.Details = string(p.Bundle.Details)
	id, staged, err := r.store.StageManifest(ctx, manifest)
	if err != nil || staged.Put(ctx) != nil {
		return
	}
	latest.Manifest, latest.Charts = id, charts
	_ = r.saveAndCollect(ctx, p.Record, true) // The save fails if another run has changed the record since the plan was made.
}

// tryLock reports whether the run has the release's lock, or could acquire it.
func (r *run) tryLock(ctx context.Context) bool {
	if r.lock != nil {
		return true
	}
	acquired, err := lock.Acquire(ctx, r.cluster, r.name.Namespace, r.name.Name, r.lockOptions())
	if err != nil {
		return false
	}
	r.lock = acquired
	return true
}
