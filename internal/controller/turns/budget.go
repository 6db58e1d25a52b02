package turns

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Budget is an amount, such as of memory, that is given out in the order of asking. A tenant has at most half of it.
type Budget struct {
	all   *semaphore.Weighted
	share int64
	// free is the amount up to which nothing is counted, so that small work never queues behind large.
	free int64
	// shares has a semaphore like all for each tenant.
	shares sync.Map
}

// NewBudget returns a budget that does not count amounts of up to free.
func NewBudget(total, free int64) *Budget {
	return &Budget{all: semaphore.NewWeighted(total), share: total / 2, free: free}
}

// Room is a part of a budget. A nil Room has no bound.
type Room struct {
	budget *Budget
	share  *semaphore.Weighted

	mu     sync.Mutex
	size   int64
	closed bool
}

// For returns an empty room for a tenant.
func (b *Budget) For(tenant string) *Room {
	share, _ := b.shares.LoadOrStore(tenant, semaphore.NewWeighted(b.share))
	return &Room{budget: b, share: share.(*semaphore.Weighted)}
}

// TryGrow makes the room at least this large, unless it would have to wait. More than a tenant's half counts as that half.
func (r *Room) TryGrow(size int64) bool {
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

// Await is TryGrow that waits. It empties the room first, or two that each have a part could wait for one another.
func (r *Room) Await(ctx context.Context, size int64) error {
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

// Close gives the room back for good.
func (r *Room) Close() {
	if r != nil {
		r.empty(true)
	}
}

func (r *Room) empty(closed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.budget.all.Release(r.size)
	r.share.Release(r.size)
	r.size, r.closed = 0, closed
}
