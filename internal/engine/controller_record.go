package engine

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/internal/release/record"
)

// ReadRecord returns the release's record, or nil if the release has none. A damaged record
// is not an error: what could be read of it is returned with InventoryLost set, and the next run repairs it.
func (r *Release) ReadRecord(ctx context.Context) (*record.Record, error) {
	rec, err := r.store.Load(ctx)
	if blob.Damaged(err) {
		return rec, nil
	}
	return rec, err
}

// SetController changes which object the record names as the release's controller, without adding a revision.
// A nil controller leaves the release to the command line. It returns the record as it was saved.
//
// rec must come from ReadRecord on the same Release. SetController does not wait for other runs: it fails
// with lock.ErrLocked if the release is locked, and with store.ErrFenced if the record has changed since it was read.
func (r *Release) SetController(ctx context.Context, rec *record.Record, controller *corev1.ObjectReference) (*record.Record, error) {
	return r.amendRecord(ctx, rec, func(updated *record.Record) { updated.Controller = controller })
}

// SetStack notes in the record which stack the release belongs to, without adding a revision. It fails as SetController does.
func (r *Release) SetStack(ctx context.Context, stack string) error {
	rec, err := r.store.Load(ctx)
	if err != nil || rec == nil {
		return err
	}
	_, err = r.amendRecord(ctx, rec, func(updated *record.Record) { updated.Stack = stack })
	return err
}

func (r *Release) amendRecord(ctx context.Context, rec *record.Record, amend func(*record.Record)) (*record.Record, error) {
	// The Lease of a run that was killed is not taken over either. It tells the next run that there is something to clean up.
	holder, err := lock.Holder(ctx, r.cluster, r.name.Namespace, r.name.Name)
	if err != nil {
		return nil, err
	}
	if holder != "" {
		return nil, fmt.Errorf("lock release %s: %w", r.name, lock.ErrLocked)
	}
	ctx, stop := lock.Guard(ctx)
	defer stop()
	held, err := lock.Acquire(ctx, r.cluster, r.name.Namespace, r.name.Name, lock.Options{Timeout: time.Second})
	if err != nil {
		return nil, err
	}
	defer func() { _ = held.Release(ctx) }() // A Lease that is left behind expires.

	updated := *rec
	amend(&updated)
	if err := r.store.Save(ctx, &updated); err != nil {
		return nil, err
	}
	return &updated, nil
}
