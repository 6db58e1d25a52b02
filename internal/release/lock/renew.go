package lock

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/blob"
)

// renew keeps renewing the Lease until ctx ends or the lock is lost.
func (l *Lock) renew(ctx context.Context) {
	defer close(l.stopped)
	next := l.duration / 5
	var unanswered time.Time // When the first attempt after the last confirmed renewal was sent.
	for kube.Sleep(ctx, next) == nil {
		attempt, known := time.Now(), l.lease.Spec.RenewTime
		unanswered = cmp.Or(unanswered, attempt)
		err := l.guard.Check()
		if err == nil {
			err = l.renewOnce(ctx, *l.guard.expiry.Load())
		}
		switch {
		case err == nil:
			l.guard.extend(attempt, l.duration)
			unanswered, next = time.Time{}, l.duration/5-time.Since(attempt)
		case errors.Is(err, ErrLost):
			l.guard.markLost()
			return
		case !l.lease.Spec.RenewTime.Equal(known):
			// The stored Lease is newer than the known one, so an earlier attempt took effect and its response was lost.
			l.guard.extend(unanswered, l.duration)
			unanswered, next = time.Time{}, 0
		default:
			next = l.duration / 50
		}
	}
}

func (l *Lock) renewOnce(ctx context.Context, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	// The Lease carries its UID, so an update cannot bring back one that was deleted.
	lease := l.lease.DeepCopy()
	lease.Spec.RenewTime = new(metav1.NowMicro())
	written, err := l.leases.Update(ctx, lease, metav1.UpdateOptions{FieldManager: blob.FieldManager})
	if err == nil {
		l.lease = written
		return nil
	}
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return err
	}
	live, readErr := readLease(ctx, l.cluster, l.self)
	if readErr != nil {
		return readErr
	}
	if live == nil || identityOf(live) != l.self.identity {
		return ErrLost
	}
	l.lease = live
	return err
}
