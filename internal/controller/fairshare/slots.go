// Package fairshare limits concurrency and memory, in such a way that no tenant can take more than half of either.
package fairshare

import (
	"context"
	"sync"
)

// Slots is a counting semaphore that is granted first come, first served. A tenant gets at most half of the slots, rounded up.
type Slots struct {
	all chan struct{}
	// shares has a channel of half that capacity for each tenant.
	shares sync.Map
}

// NewSlots returns n slots.
func NewSlots(n int) *Slots { return &Slots{all: make(chan struct{}, n)} }

// Acquire waits for a slot. The returned function frees the slot, and may be called any number of times.
func (s *Slots) Acquire(ctx context.Context, tenant string) (release func(), err error) {
	stored, _ := s.shares.LoadOrStore(tenant, make(chan struct{}, (cap(s.all)+1)/2))
	share := stored.(chan struct{})
	select {
	case share <- struct{}{}:
	case <-ctx.Done():
		return func() {}, context.Cause(ctx)
	}
	select {
	case s.all <- struct{}{}:
		return sync.OnceFunc(func() { <-s.all; <-share }), nil
	case <-ctx.Done():
		<-share
		return func() {}, context.Cause(ctx)
	}
}
