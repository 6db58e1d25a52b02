package reconciler

import (
	"context"
	"time"
)

const (
	// sourceTurn is how long a release may keep others out while it waits for a source.
	sourceTurn = 3 * time.Second
	// turn covers the other waits that no event announces. It is long, because a
	// slow cluster makes every run slow, and would only be slower for more of them.
	turn = time.Minute
	// lightBundle is the weight up to which a bundle never waits for memory.
	lightBundle = 1 << 20
)

// enter waits for a place in the pass's lane, and has it for a turn at most.
// A lane bounds how many releases are read and planned at once, which is what takes memory and processor time.
func (p *pass) enter(ctx context.Context) error {
	free, err := p.lane.Enter(ctx, p.Release.Namespace)
	timer := time.AfterFunc(turn, free)
	p.leave = func() { timer.Stop(); free() }
	return err
}

// reserve waits until there is memory for the release's bundle, as large as it was last. An administrator's does not wait.
func (p *pass) reserve(ctx context.Context) error {
	if !p.OwnIdentity {
		p.room = p.bundles.For(p.Release.Namespace)
	}
	return p.room.Await(ctx, p.weight)
}

// atSource lets others go ahead if a source is slow to load. The function that it returns then waits for a place again.
func (p *pass) atSource(ctx context.Context) (back func()) {
	timer := time.AfterFunc(sourceTurn, p.leave)
	return func() {
		if !timer.Stop() {
			_ = p.enter(ctx) // The pass's next request finds that the context has ended.
		}
	}
}
