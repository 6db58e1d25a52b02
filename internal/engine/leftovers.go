package engine

import (
	"context"

	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/record"
)

// A run deletes its Lease last. So a Lease may be left by a run that was killed with its work
// done, but before it had deleted the record's unused Secrets or unlocked its CRDs. The next run finishes that.

// findLease looks in the background whether the release has a Lease. A Lease that cannot be read is left to a later run.
func (r *run) findLease(ctx context.Context) <-chan bool {
	found := make(chan bool, 1)
	if r.lock != nil || inTerminatingNamespace(ctx) {
		found <- false
		return found
	}
	go func() {
		holder, _ := lock.Holder(ctx, r.cluster, r.name.Namespace, r.name.Name)
		found <- holder != ""
	}()
	return found
}

// inheritCRDLocks makes this run responsible for unlocking the CRDs that earlier runs of the release have left locked.
func (r *run) inheritCRDLocks(p *prepared) {
	for _, item := range p.Items {
		if r.lock != nil && meta.IsCRD(item.Ref) && item.Meta != nil {
			r.lock.Inherit(item.Meta)
		}
	}
}

// collectLeftovers deletes the record's unused Secrets in a run that has nothing else to write.
// The next change collects any that it misses.
func (r *run) collectLeftovers(ctx context.Context, goal Goal, rec *record.Record) {
	if !r.foundLease || goal.Unrecorded {
		return
	}
	// The other run may only be stalled, and about to save a record that refers to those Secrets. Saving first makes its save fail.
	if rec == nil || r.store.Save(ctx, rec) == nil {
		_ = r.store.Collect(ctx, rec)
	}
}
