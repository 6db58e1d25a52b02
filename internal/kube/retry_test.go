package kube_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/kube"
)

func TestDelay(t *testing.T) {
	doubling := kube.Backoff{First: time.Second, Max: 5 * time.Second}
	for _, c := range []struct {
		backoff kube.Backoff
		attempt int
		want    time.Duration
	}{
		{doubling, -1, time.Second},
		{doubling, 0, time.Second},
		{doubling, 2, 4 * time.Second},
		{doubling, 3, 5 * time.Second},
		{doubling, math.MaxInt, 5 * time.Second},
		{kube.Backoff{First: time.Second}, 7, time.Second},
	} {
		if got := c.backoff.Delay(c.attempt); got < c.want || got > c.want*6/5 {
			t.Errorf("%+v after attempt %d: got %s, want %s and up to a fifth more", c.backoff, c.attempt, got, c.want)
		}
		c.backoff.NoJitter = true
		if got := c.backoff.Delay(c.attempt); got != c.want {
			t.Errorf("%+v after attempt %d: got %s, want %s", c.backoff, c.attempt, got, c.want)
		}
	}
}

func TestLoopsEnd(t *testing.T) {
	secrets := schema.GroupResource{Resource: "secrets"}
	conflict := apierrors.NewConflict(secrets, "a", errors.New("the object has been modified"))
	exists := apierrors.NewAlreadyExists(secrets, "a")
	hangUp := apierrors.NewInternalError(errors.New(`failed calling webhook "a": EOF`))
	for name, c := range map[string]struct {
		loop  func(context.Context, func() error) error
		err   error
		calls int
	}{
		"a transient error":       {kube.Retry, apierrors.NewServiceUnavailable("busy"), 8},
		"a webhook that hangs up": {kube.Retry, hangUp, 4},
		"a lasting error":         {kube.Retry, conflict, 1},
		"a conflict":              {kube.RetryOnConflict, conflict, 51},
		"a marked error":          {kube.RetryOnConflict, kube.AsConflict(exists), 51},
		"an unmarked error":       {kube.RetryOnConflict, exists, 1},
		"success":                 {kube.RetryOnConflict, kube.AsConflict(nil), 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				calls, start := 0, time.Now()
				err := c.loop(t.Context(), func() error { calls++; return c.err })
				if !errors.Is(err, c.err) || calls != c.calls {
					t.Errorf("got %v after %d calls, want %d calls", err, calls, c.calls)
				}
				if paused := time.Since(start) > 0; paused != (calls > 1) {
					t.Errorf("%d calls took %s", calls, time.Since(start))
				}
			})
		})
	}
}

func TestPollReturnsTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tooLate := errors.New("too late")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, tooLate)
		defer cancel()
		err := kube.Backoff{First: time.Second}.Poll(ctx, func() (bool, error) { return false, nil })
		if !errors.Is(err, tooLate) {
			t.Errorf("got %v", err)
		}
	})
}
