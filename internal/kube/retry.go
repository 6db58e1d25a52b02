package kube

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// transientRetries makes about seven seconds.
	transientRetries = 7
	// hangUpRetries is lower because a webhook that always hangs up would otherwise cost seven seconds for each object.
	hangUpRetries = 3
	// conflictRetries makes about twelve seconds. It is high because a controller may write an object many times a second.
	conflictRetries = 50
)

// Retry calls request until it returns anything but a transient error, for about seven seconds at most.
// If the time is up or the context ends, it returns the last error of the request.
func Retry(ctx context.Context, request func() error) error {
	backoff := Backoff{First: 50 * time.Millisecond, Max: 4 * time.Second}
	for attempt := 0; ; attempt++ {
		err := request()
		retries := 0
		switch {
		case Transient(err):
			retries = transientRetries
		case webhookHungUp(err):
			retries = hangUpRetries
		}
		if attempt >= retries || backoff.Wait(ctx, attempt) != nil {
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

// RetryOnConflict calls readAndWrite until no other client writes between its read and its write: that is, until it
// returns neither a 409 Conflict nor an error marked by AsConflict. After about twelve seconds of conflicts it returns
// the last one. If the context ends during a pause, it returns the cause. It does not retry transient errors.
func RetryOnConflict(ctx context.Context, readAndWrite func() error) error {
	backoff := Backoff{First: 10 * time.Millisecond, Max: 250 * time.Millisecond}
	for attempt := 0; ; attempt++ {
		err := readAndWrite()
		conflict := apierrors.IsConflict(err) || errors.As(err, new(markedConflict))
		if !conflict || attempt == conflictRetries {
			return err
		}
		if err := backoff.Wait(ctx, attempt); err != nil {
			return err
		}
	}
}

// AsConflict marks an error so that RetryOnConflict tries again. It is for a lost race that the server reports
// as something else: AlreadyExists for a create, or Invalid for a failed test in a JSON patch. Nil stays nil.
func AsConflict(err error) error {
	if err == nil {
		return nil
	}
	return markedConflict{err}
}

type markedConflict struct{ error }

func (c markedConflict) Unwrap() error { return c.error }
