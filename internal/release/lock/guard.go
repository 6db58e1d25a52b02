package lock

import (
	"context"
	"sync"
	"time"

	"dunnage.dev/dunnage/internal/kube"
)

// Guard returns the context for a run that may take a lock. While a lock that was acquired with this context has not been
// renewed in time, the writes that are made with the context, or with one derived from it, wait. If the lock is lost, they
// fail, and the context ends with the cause ErrLost. The run calls stop when it is over.
func Guard(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	g := newGuard(cancel)
	g.over = make(chan struct{})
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

	mu     sync.Mutex
	period *period
	// resumed is closed when another period follows the present one.
	resumed chan struct{}
}

func newGuard(cancel context.CancelCauseFunc) *guard {
	return &guard{cancel: cancel, lost: make(chan struct{}), period: newPeriod(), resumed: make(chan struct{})}
}

// guardOf returns the guard that Guard has put in the context, or else a new one that no request is checked against.
func guardOf(ctx context.Context) *guard {
	if g, ok := kube.GuardOf(ctx).(*guard); ok {
		return g
	}
	return newGuard(func(error) {})
}

// unguarded returns a context for the lock's own requests, which pass neither the guard nor the limiter.
// Each has a precondition, so it can change only a Lease or an annotation that is still this run's.
func unguarded(ctx context.Context) context.Context {
	return kube.WithoutLimit(kube.WithGuard(ctx, nil))
}

// Await implements kube.Guard.
func (g *guard) Await(ctx context.Context) (kube.Period, error) {
	for !g.isLost() {
		present, resumed := g.present()
		if present.Check() == nil {
			return present, nil
		}
		select {
		case <-resumed:
		case <-g.lost:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return nil, ErrLost
}

func (g *guard) present() (_ *period, resumed <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.period, g.resumed
}

func (g *guard) isLost() bool {
	select {
	case <-g.lost:
		return true
	default:
		return false
	}
}

// isPaused reports whether the present period has ended, so that another run may have taken over.
func (g *guard) isPaused() bool {
	present, _ := g.present()
	return present.Check() != nil
}

func (g *guard) markLost() {
	g.lose.Do(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.cancel(ErrLost)
		close(g.lost)
		g.period.end(ErrLost)
	})
}

// extend notes that the Lease was written by a request that was sent at this time. Nobody can have seen that write any
// earlier, so the holder stops writing before another run takes over. It returns false if the period had ended before.
func (g *guard) extend(sent time.Time, duration time.Duration) bool {
	present, _ := g.present()
	return present.extendTo(sent.Add(duration * 9 / 10))
}

// begin is extend for a write that has proved that no other run has the lock. If the period has ended, it starts a new one.
func (g *guard) begin(sent time.Time, duration time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	expiry := sent.Add(duration * 9 / 10)
	if g.isLost() || g.period.extendTo(expiry) {
		return
	}
	g.period = newPeriod()
	g.period.extendTo(expiry)
	close(g.resumed)
	g.resumed = make(chan struct{})
}

// keepOpen lets a run go on writing after it has released its lock on purpose, as a delete does to remove the namespace
// that had the Lease. If the process is suspended for so long that the lock would have expired, its writes still stop.
func (g *guard) keepOpen(duration time.Duration) {
	if g.over == nil {
		return
	}
	for g.extend(time.Now(), duration) {
		select {
		case <-g.over:
			return
		case <-time.After(duration / 5):
		}
	}
	g.markLost()
}
