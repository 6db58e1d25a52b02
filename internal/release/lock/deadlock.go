package lock

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/object/meta"
)

// The lock of a CRD often travels with a write whose moment the plan decides, so locks have no order, and runs can wait for each other
// in a circle. So each says on its Lease what it waits for, and the one that has least to lose gives way.

// waitsKey is the annotation of a Lease that has its run's waits, as JSON.
const waitsKey = "dunnage.dev/waits-for"

// ErrDeadlock means that a run had to stop, since it waited for a run that was waiting for it.
var ErrDeadlock = errors.New("the two runs wait for each other, so this one stops; run it again")

// waits is what a run is waiting for.
type waits struct {
	CRDs []string `json:"crds"`
	// Planning is Options.Planning.
	Planning bool `json:"planning,omitempty"`
}

// noteWait has the next renewals say that the run waits for a CRD, until done is called. The Lock may be nil.
func (l *Lock) noteWait(w *waiter, crdName string) (done func()) {
	if l == nil {
		return func() {}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaited[w] = crdName
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.awaited, w)
	}
}

// encodeWaits returns the value of waitsKey. It is empty for a run that waits for nothing, or for which nobody can be waiting.
func (l *Lock) encodeWaits() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.awaited) == 0 || len(l.crds) == 0 {
		return ""
	}
	var all waits
	for w, name := range l.awaited {
		all.CRDs, all.Planning = append(all.CRDs, name), w.planning
	}
	data, _ := json.Marshal(all) // It has only strings and a bool.
	return string(data)
}

// avoidDeadlock gives way if this run is the one to do so in a circle of waits. It is given the Lease of the run that it waits for.
// A run that is planning unlocks its CRDs, and goes on waiting. Any other gets ErrDeadlock. The Lock may be nil.
func (l *Lock) avoidDeadlock(ctx context.Context, w *waiter, h holder, lease *coordinationv1.Lease) error {
	if l == nil || !l.isAwaitedBy(ctx, lease, w.planning, sets.New[string]()) {
		w.circleSeenAt = ""
		return nil
	}
	// A Lease tells of its last renewal, and that wait may be over. So the circle has to outlast another renewal.
	w.circleSeenAt = cmp.Or(w.circleSeenAt, lease.ResourceVersion)
	switch {
	case w.circleSeenAt == lease.ResourceVersion:
		return nil
	case w.planning:
		return l.unlockCRDs(ctx)
	}
	return fmt.Errorf("%s is %w, %s: %w", w.subject, ErrLocked, h.run(), ErrDeadlock)
}

// isAwaitedBy reports whether the run of a Lease waits for this one, directly or through others. It follows only runs that go before
// this one, so that exactly one run of a circle finds it. What cannot be read leads nowhere, and the next poll tries again.
func (l *Lock) isAwaitedBy(ctx context.Context, lease *coordinationv1.Lease, planning bool, seenCRDs sets.Set[string]) bool {
	var theirs waits
	if json.Unmarshal([]byte(lease.Annotations[waitsKey]), &theirs) != nil {
		return false
	}
	goesBefore := planning
	if theirs.Planning == planning {
		goesBefore = runOf(identityOf(lease)) < l.self.identity
	}
	return goesBefore && slices.ContainsFunc(theirs.CRDs, func(name string) bool {
		if seenCRDs.Has(name) {
			return false
		}
		seenCRDs.Insert(name)
		crd, err := readCRD(ctx, l.cluster, name)
		if err != nil {
			return false
		}
		h, locked := parseHolder(crd.Annotations[meta.LockKey])
		if !locked || h.sameRun(l.self) {
			return locked
		}
		next, _ := readLease(ctx, l.cluster, h)
		return next != nil && identityOf(next) == h.identity && l.isAwaitedBy(ctx, next, planning, seenCRDs)
	})
}
