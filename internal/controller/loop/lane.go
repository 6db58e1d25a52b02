package loop

import (
	"context"
	"sync"
	"time"
)

const (
	// sourceTurn is how long a release may keep others out while it waits for a source.
	sourceTurn = 3 * time.Second
	// turn covers the other waits that no event announces. It is long, because a
	// slow cluster makes every run slow, and would only be slower for more of them.
	turn = time.Minute
)

// lane bounds how many releases are read and planned at once, which is what takes memory and processor time.
type lane chan struct{}

// enter waits for a place, and has it for a turn at most. Leave may be called any number of times.
func (l lane) enter(ctx context.Context) (leave func(), err error) {
	select {
	case l <- struct{}{}:
	case <-ctx.Done():
		return func() {}, ctx.Err()
	}
	free := sync.OnceFunc(func() { <-l })
	timer := time.AfterFunc(turn, free)
	return func() { timer.Stop(); free() }, nil
}

// atSource lets others go ahead if a source is slow to answer. The function that it returns then waits for a place again.
func (p *pass) atSource(ctx context.Context) (back func()) {
	timer := time.AfterFunc(sourceTurn, p.leave)
	return func() {
		if !timer.Stop() {
			p.leave, _ = p.lane.enter(ctx) // The pass's next request finds that the context has ended.
		}
	}
}
