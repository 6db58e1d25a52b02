package lock

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"dunnage.dev/dunnage/internal/kube"
)

// Guard returns the context for a run that may take a lock. If a lock that was acquired with this context is lost,
// the context ends with the cause ErrLost, and no write that is made with it, or with one derived from it, is sent.
// The run calls stop when it is over.
func Guard(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	g := &guard{cancel: cancel, lost: make(chan struct{}), over: make(chan struct{})}
	return kube.WithGuard(ctx, g), sync.OnceFunc(func() {
		close(g.over)
		cancel(nil)
	})
}

// guard is the kube.Guard of one run. It lets every write pass until the run has a lock.
type guard struct {
	cancel context.CancelCauseFunc
	lost   chan struct{}
	lose   sync.Once
	// over is closed when the run has ended. It is nil for a lock that guards no context.
	over chan struct{}
	// expiry is the moment from which another run may soon take the lock over.
	expiry atomic.Pointer[time.Time]
}

// guardOf returns the guard that Guard has put in the context, or else a new one that no request is checked against.
func guardOf(ctx context.Context) *guard {
	if g, ok := kube.GuardOf(ctx).(*guard); ok {
		return g
	}
	return &guard{cancel: func(error) {}, lost: make(chan struct{})}
}

// unguarded returns a context for the lock's own requests, which pass neither the guard nor the limiter.
// Each has a precondition, so it can change only a Lease or an annotation that is still this run's.
func unguarded(ctx context.Context) context.Context {
	return kube.WithoutLimit(kube.WithGuard(ctx, nil))
}

// Check implements kube.Guard. It reads the clocks itself, because when a suspended process continues,
// its writes may be scheduled before the renewal notices that the lock has expired.
func (g *guard) Check() error {
	expiry := g.expiry.Load()
	if expiry != nil && reached(time.Now(), *expiry) {
		g.markLost()
	}
	select {
	case <-g.lost:
		return ErrLost
	default:
		return nil
	}
}

// Lost implements kube.Guard.
func (g *guard) Lost() <-chan struct{} { return g.lost }

func (g *guard) markLost() {
	g.lose.Do(func() {
		g.cancel(ErrLost)
		close(g.lost)
	})
}

// reached reports whether either clock has passed a moment.
// The monotonic one stands still while a laptop sleeps, and the wall clock may be set back.
func reached(now, moment time.Time) bool {
	return !now.Before(moment) || !now.Round(0).Before(moment.Round(0))
}

// extend notes that the Lease was written by a request that was sent at this time. Nobody can have
// seen that write any earlier, so the holder gives up before another run takes over.
func (g *guard) extend(sent time.Time, duration time.Duration) {
	g.expiry.Store(new(sent.Add(duration * 9 / 10)))
}

// keepOpen lets a run go on writing after it has released its lock on purpose, as a delete does to remove the namespace
// that had the Lease. If the process is suspended for so long that the lock would have expired, its writes still stop.
func (g *guard) keepOpen(duration time.Duration) {
	if g.over == nil {
		g.expiry.Store(nil)
		return
	}
	for now := time.Now(); g.Check() == nil; now = time.Now() {
		g.extend(now, duration)
		select {
		case <-g.over:
			return
		case <-time.After(duration / 5):
		}
	}
}
