package fairshare

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Budget is an amount of a resource, such as memory, that is granted first come, first served. A tenant gets at most half of it.
type Budget struct {
	all   *semaphore.Weighted
	share int64
	// free is the size up to which a reservation is not counted, so that small work never queues behind large work.
	free int64
	// shares has a *semaphore.Weighted for each tenant.
	shares sync.Map
}

// NewBudget returns a budget that does not count amounts of up to free.
func NewBudget(total, free int64) *Budget {
	return &Budget{all: semaphore.NewWeighted(total), share: total / 2, free: free}
}

// Reservation is a part of a Budget. A nil Reservation is unlimited.
type Reservation struct {
	budget *Budget
	share  *semaphore.Weighted

	mu     sync.Mutex
	size   int64
	closed bool
}

// For returns an empty reservation for a tenant.
func (b *Budget) For(tenant string) *Reservation {
	share, _ := b.shares.LoadOrStore(tenant, semaphore.NewWeighted(b.share))
	return &Reservation{budget: b, share: share.(*semaphore.Weighted)}
}

// TryGrow makes the reservation at least this large, unless it would have to wait. A size above the tenant's share counts as that share.
func (r *Reservation) TryGrow(size int64) bool {
	if r == nil || size <= r.budget.free {
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return false
	}
	more := min(size, r.budget.share) - r.size
	if more <= 0 {
		return true
	}
	if !r.share.TryAcquire(more) {
		return false
	}
	if !r.budget.all.TryAcquire(more) {
		r.share.Release(more)
		return false
	}
	r.size += more
	return true
}

// Grow is like TryGrow, but waits. It first gives back what it has, so that two partial reservations cannot wait for each other.
func (r *Reservation) Grow(ctx context.Context, size int64) error {
	if r.TryGrow(size) {
		return nil
	}
	r.empty(false)
	size = min(size, r.budget.share)
	if err := r.share.Acquire(ctx, size); err != nil {
		return err
	}
	if err := r.budget.all.Acquire(ctx, size); err != nil {
		r.share.Release(size)
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.size += size
	return nil
}

// Close gives the reservation back. TryGrow fails from then on.
func (r *Reservation) Close() {
	if r != nil {
		r.empty(true)
	}
}

func (r *Reservation) empty(closed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.budget.all.Release(r.size)
	r.share.Release(r.size)
	r.size, r.closed = 0, closed
}
