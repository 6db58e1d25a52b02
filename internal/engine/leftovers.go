package engine

import (
	"context"

	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/record"
)

// A run deletes its Lease last. So a Lease that is found tells of a run that may have
// been killed with its work done, and with chunks or holds on CRDs left to clear away.

// findLease reports whether the release has a Lease. One that cannot be read is left to a later run.
func (n *run) findLease(ctx context.Context) <-chan bool {
	found := make(chan bool, 1)
	if n.lock != nil || isOfRemains(ctx) {
		found <- false
		return found
	}
	go func() {
		holder, _ := lock.Holder(ctx, n.c, n.name.Namespace, n.name.Name)
		found <- holder != ""
	}()
	return found
}

// inheritHolds has the lock free the CRDs that earlier runs of the release still hold.
func (n *run) inheritHolds(p *prepared) {
	for _, item := range p.Items {
		if n.lock != nil && meta.IsCRD(item.Ref) && item.Meta != nil {
			n.lock.Inherit(item.Meta)
		}
	}
}

// collectLeftovers serves a run that has nothing else to write. What it misses, the next change collects.
func (n *run) collectLeftovers(ctx context.Context, goal Goal, rec *record.Record) {
	if !n.inherited || goal.Unrecorded {
		return
	}
	// Saving shuts out a holder that was only stalled, and may yet lead to those chunks.
	if rec == nil || n.store.Save(ctx, rec) == nil {
		_ = n.store.Collect(ctx, rec)
	}
}
