package kube

import (
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// jitter is the largest share by which a delay is lengthened, so that requests that failed together do not return together.
const jitter = 0.2

// Backoff is a series of delays that double from First up to Max, each lengthened at random by up to a fifth.
// It has no state: the caller counts its attempts, and starts again from zero after a success.
type Backoff struct {
	First time.Duration
	// Max is the longest delay before jitter. If it is zero, every delay is First.
	Max time.Duration
	// NoJitter is for a delay that users are promised exactly.
	NoJitter bool
}

// Delay returns the pause that follows an attempt. The first attempt is number 0.
func (b Backoff) Delay(attempt int) time.Duration {
	const maxDoublings = 64 // Enough to get from a nanosecond to any Max.
	series := wait.Backoff{Duration: b.First, Factor: 2, Cap: max(b.First, b.Max), Steps: math.MaxInt}
	if !b.NoJitter {
		series.Jitter = jitter
	}
	for range min(attempt, maxDoublings) {
		series.Step()
	}
	return series.Step()
}

// Wait sleeps for Delay(attempt), or returns the cause of the context's end.
func (b Backoff) Wait(ctx context.Context, attempt int) error {
	return Sleep(ctx, b.Delay(attempt))
}

// Poll calls done at once, and again after each delay, until it returns true or an error.
// If the context ends first, Poll returns the cause.
func (b Backoff) Poll(ctx context.Context, done func() (bool, error)) error {
	for attempt := 0; ; attempt++ {
		if finished, err := done(); finished || err != nil {
			return err
		}
		if err := b.Wait(ctx, attempt); err != nil {
			return err
		}
	}
}

// Sleep waits for the duration, or returns the cause of the context's end.
func Sleep(ctx context.Context, duration time.Duration) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(duration):
		return nil
	}
}
