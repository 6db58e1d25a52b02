package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
)

// maxPauseDurations is for how many of the Lease's durations after its last renewal a run tries to renew it: two minutes.
// That is enough for an API server to restart, or for a person to log in again.
const maxPauseDurations = 12

// renew keeps renewing the Lease until ctx ends or the lock is lost.
func (l *Lock) renew(ctx context.Context) {
	defer close(l.stopped)
	// A request that hangs is given up while there is time for another. A server that is only slow gets more time with each try.
	timeouts := kube.Backoff{First: l.duration * 3 / 10, Max: l.duration * 3}
	pauses := kube.Backoff{First: l.duration / 50, Max: l.duration / 5}
	renewed, failures, announced := time.Now(), 0, false
	var unanswered time.Time // When the first attempt after the last confirmed renewal was sent.
	for next := l.duration / 5; kube.Sleep(ctx, next) == nil; {
		attempt, known := time.Now(), l.lease.Spec.RenewTime
		unanswered = cmp.Or(unanswered, attempt)
		paused := l.guard.isPaused()
		if paused && !announced && l.onPause != nil {
			l.onPause(fmt.Sprintf("the lock of %s was not renewed in time; nothing is written until it is", l.subject))
		}
		announced = paused

		err := ErrLost
		if !reached(attempt, renewed.Add(maxPauseDurations*l.duration)) {
			err = l.withExemption(ctx, func() error { return l.renewOnce(ctx, timeouts.Delay(failures), paused) })
		}
		switch {
		case errors.Is(err, ErrLost):
			l.guard.markLost()
			return
		case err == nil:
			renewed, failures, unanswered, next = attempt, 0, time.Time{}, l.duration/5-time.Since(attempt)
		case !l.lease.Spec.RenewTime.Equal(known) && l.guard.extend(unanswered, l.duration):
			// The stored Lease is newer than the known one, so an earlier attempt took effect and its response was lost.
			renewed, unanswered, next = unanswered, time.Time{}, 0
		default:
			next = pauses.Delay(failures)
			failures++
		}
	}
}

// renewOnce makes one attempt to renew the lock. If the run's writes are paused, it also proves that they may go on.
func (l *Lock) renewOnce(ctx context.Context, timeout time.Duration, paused bool) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	sent := time.Now()
	if !paused {
		if err := l.writeLease(ctx, l.holder()); err != nil {
			return err
		}
		l.guard.extend(sent, l.duration) // If the answer has come too late, the next attempt resumes the run.
		return nil
	}

	// Another run of this release would have written the Lease. A run of another release writes only the CRD that it takes over,
	// and may be about to, as it has seen this holder dead. So this run goes on as a new holder, if it gets to each CRD first.
	self, crds := l.becomeNewHolder()
	if err := l.writeLease(ctx, self); err != nil {
		return err
	}
	if err := l.relockCRDs(ctx, self, crds); err != nil {
		return err
	}
	l.guard.begin(sent, l.duration)
	return nil
}

// writeLease writes the Lease if it is still this run's, and returns ErrLost if it is not.
func (l *Lock) writeLease(ctx context.Context, self holder) error {
	// The lock must not depend on the notes that it carries. An admission policy may refuse an annotation,
	// or a larger request may hang, so a write that has failed is followed by one without them.
	var notes map[string]string
	if !l.lastWriteFailed {
		notes = l.notes()
	}
	err := l.updateLease(ctx, self, notes)
	if len(notes) > 0 && kube.Rejected(err) && !apierrors.IsConflict(err) {
		err = l.updateLease(ctx, self, nil)
	}
	l.lastWriteFailed = err != nil
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return err
	}
	live, readErr := readLease(ctx, l.cluster, l.self)
	if readErr != nil {
		return readErr
	}
	if live == nil || runOf(identityOf(live)) != l.self.identity {
		return ErrLost
	}
	l.lease = live
	return err
}

// notes returns the annotations in which a renewal tells others of the run.
func (l *Lock) notes() map[string]string {
	notes := map[string]string{waitsKey: l.encodeWaits()}
	if l.progress != nil {
		notes[progressKey] = l.progress()
	}
	maps.DeleteFunc(notes, func(_, value string) bool { return value == "" })
	return notes
}

func (l *Lock) updateLease(ctx context.Context, self holder, notes map[string]string) error {
	// The Lease carries its UID, so an update cannot bring back one that was deleted.
	lease := l.lease.DeepCopy()
	lease.Spec.HolderIdentity, lease.Spec.RenewTime = &self.identity, new(metav1.NowMicro())
	delete(lease.Annotations, progressKey)
	delete(lease.Annotations, waitsKey)
	lease.Annotations = meta.Merged(lease.Annotations, notes)
	written, err := l.leases.Update(ctx, lease, metav1.UpdateOptions{FieldManager: blob.FieldManager})
	if err == nil {
		l.lease = written
	}
	return err
}

// holder returns the name under which this run now has its locks.
func (l *Lock) holder() holder {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.self.resumed(l.resumptions)
}

// becomeNewHolder gives this run a new name, and returns the CRDs that it has locked under its earlier ones.
func (l *Lock) becomeNewHolder() (self holder, crds []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.resumptions++
	for name, crd := range l.crds {
		if crd.confirmed {
			crds = append(crds, name)
		}
	}
	return l.self.resumed(l.resumptions), crds
}
