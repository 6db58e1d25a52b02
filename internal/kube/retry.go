package kube

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Retry calls request until it gives anything but a transient error, for about
// six seconds at most. A webhook that hangs up gets three more tries only: if it always
// does, each object would otherwise cost that long.
func Retry(ctx context.Context, request func() error) error {
	backoff := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 7}
	for try := 0; ; try++ {
		err := request()
		again := Transient(err) || hungUp(err) && try < 3
		if !again || backoff.Steps == 0 || Sleep(ctx, backoff.Step()) != nil {
			return err
		}
	}
}

// Fetch is Retry for a request that returns a value.
func Fetch[T any](ctx context.Context, request func() (T, error)) (result T, err error) {
	err = Retry(ctx, func() error {
		result, err = request()
		return err
	})
	return result, err
}

// Sleep waits for the duration, or returns the cause of the context's end.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
