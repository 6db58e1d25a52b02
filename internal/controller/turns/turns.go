// Package turns bounds how much work runs at once, so that one tenant cannot take all the places.
package turns

import (
	"context"
	"sync"
)

// Places are given out in the order of asking. A tenant has at most half of them, rounded up.
type Places struct {
	all chan struct{}
	// shares has a channel like all for each tenant.
	shares sync.Map
}

// New returns n places.
func New(n int) *Places { return &Places{all: make(chan struct{}, n)} }

// Enter waits for a place. Leave may be called any number of times.
func (p *Places) Enter(ctx context.Context, tenant string) (leave func(), err error) {
	stored, _ := p.shares.LoadOrStore(tenant, make(chan struct{}, (cap(p.all)+1)/2))
	share := stored.(chan struct{})
	select {
	case share <- struct{}{}:
	case <-ctx.Done():
		return func() {}, context.Cause(ctx)
	}
	select {
	case p.all <- struct{}{}:
		return sync.OnceFunc(func() { <-p.all; <-share }), nil
	case <-ctx.Done():
		<-share
		return func() {}, context.Cause(ctx)
	}
}
