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

// enter waits for a place in the pass's lane, and has it for a turn at most.
// A lane bounds how many releases are read and planned at once, which is what takes memory and processor time.
func (p *pass) enter(ctx context.Context) error {
	free, err := p.lane.Enter(ctx, p.Release.Namespace)
	timer := time.AfterFunc(turn, free)
	p.leave = func() { timer.Stop(); free() }
	return err
}

// atSource lets others go ahead if a source is slow to answer. The function that it returns then waits for a place again.
func (p *pass) atSource(ctx context.Context) (back func()) {
	timer := time.AfterFunc(sourceTurn, p.leave)
	return sync.OnceFunc(func() {
		if !timer.Stop() {
			_ = p.enter(ctx) // The pass's next request finds that the context has ended.
		}
	})
}
