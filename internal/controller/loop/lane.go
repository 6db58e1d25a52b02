package loop

import (
	"context"
	"sync"
	"time"
)

// turn is how long a release may keep others out. It covers waits that no event announces, as for a source that hangs.
const turn = 5 * time.Second

// lane bounds how many releases are read and planned at once, which is what takes memory and processor time.
type lane chan struct{}

// enter waits for a place. Leave may be called any number of times.
func (l lane) enter(ctx context.Context) (leave func(), err error) {
	select {
	case l <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	free := sync.OnceFunc(func() { <-l })
	timer := time.AfterFunc(turn, free)
	return func() { timer.Stop(); free() }, nil
}
