package lock

import (
	"sync"
	"time"

	"dunnage.dev/dunnage/internal/kube"
)

// period implements kube.Period. It lasts as long as each renewal of the Lease is confirmed before the last one expires.
type period struct {
	ended chan struct{}

	mu sync.Mutex
	// expiry is the moment from which another run may soon take the lock over. It is zero until the run has a lock.
	expiry time.Time
	timer  *time.Timer
	cause  error
}

func newPeriod() *period { return &period{ended: make(chan struct{})} }

// Check implements kube.Period. It reads the clocks itself, because when a suspended process continues,
// its writes may be scheduled before the timer fires.
func (p *period) Check() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.checkLocked()
}

func (p *period) checkLocked() error {
	if !p.expiry.IsZero() && reached(time.Now(), p.expiry) {
		p.endLocked(kube.ErrPaused)
	}
	return p.cause
}

// Ended implements kube.Period.
func (p *period) Ended() <-chan struct{} { return p.ended }

// extendTo moves the expiry. It returns false if the period has ended.
func (p *period) extendTo(expiry time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.checkLocked() != nil {
		return false
	}
	if p.timer != nil {
		p.timer.Stop()
	}
	p.expiry = expiry
	p.timer = time.AfterFunc(time.Until(expiry), func() { _ = p.Check() })
	return true
}

func (p *period) end(cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endLocked(cause)
}

func (p *period) endLocked(cause error) {
	if p.cause == nil {
		p.cause = cause
		close(p.ended)
	}
}

// reached reports whether either clock has passed a moment.
// The monotonic one stands still while a laptop sleeps, and the wall clock may be set back.
func reached(now, moment time.Time) bool {
	return !now.Before(moment) || !now.Round(0).Before(moment.Round(0))
}
