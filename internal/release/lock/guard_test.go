package lock

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// guarded takes a lock for a run, and returns a write of that run that does not heed the end of its context.
func (s scene) guarded(c *kube.Cluster, opts Options) (l *Lock, ctx context.Context, write func() error) {
	ctx, stop := Guard(s.t.Context())
	s.t.Cleanup(stop)
	l, err := Acquire(ctx, c, s.Namespace, "shop", opts)
	s.Check(err)
	s.t.Cleanup(func() { _ = l.Release(ctx) })
	return l, ctx, func() error {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "written-"}}
		_, err := s.Cluster.Core.CoreV1().ConfigMaps(s.Namespace).Create(context.WithoutCancel(ctx), object, metav1.CreateOptions{})
		return err
	}
}

// sleep makes the lock look as it does when a laptop wakes: only the wall clock shows the time that has passed.
func sleep(l *Lock) { l.guard.extend(time.Now().Round(0).Add(-time.Hour), l.duration) }

// outage returns clients whose requests fail while the switch is on.
func (s scene) outage() (*kube.Cluster, *atomic.Bool) {
	down := new(atomic.Bool)
	return s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if down.Load() {
			return nil, errors.New("the server is away")
		}
		return next.RoundTrip(r)
	}), down
}

func TestWritesWaitForALateRenewalAndThenGoOn(t *testing.T) {
	s := newSceneWithCRD(t)
	c, down := s.outage()
	paused := make(chan string, 1)
	l, ctx, write := s.guarded(c, Options{OnPause: func(message string) { paused <- message }})
	s.Check(l.LockCRD(ctx, s.CRDName, Options{}))
	before := s.CRD(s.CRDName).Annotations[meta.LockKey]

	down.Store(true)
	sleep(l)
	written := make(chan error, 1)
	go func() { written <- write() }()
	select {
	case err := <-written:
		t.Fatalf("a write did not wait for the renewal: %v", err)
	case <-paused:
	}
	down.Store(false)
	s.Check(<-written)

	// Whoever has seen the earlier holder dead finds a live one on the CRD.
	if after := s.CRD(s.CRDName).Annotations[meta.LockKey]; after == before || after != l.holder().String() {
		t.Errorf("the CRD was held by %q, and is held by %q", before, after)
	}
	if _, err := AwaitCRD(t.Context(), s.Cluster, s.CRDName, nil, Options{Timeout: time.Millisecond}); !errors.Is(err, ErrLocked) {
		t.Errorf("another run got %v", err)
	}
	if run, err := Holder(t.Context(), s.Cluster, s.Namespace, "shop"); run != l.self.identity {
		t.Errorf("the run is now %q, %v", run, err)
	}
	s.Check(l.Release(ctx))
	s.wantNothingLeft()
}

func TestAHolderThatWasTakenOverWritesNothingMore(t *testing.T) {
	for name, takeOver := range map[string]func(scene) error{
		"its release": func(s scene) error {
			return s.acquire(s.Cluster, "shop", Options{}).Release(s.t.Context())
		},
		"its CRD": func(s scene) error {
			other := s.acquire(s.Cluster, "other", Options{})
			return errors.Join(other.LockCRD(s.t.Context(), s.CRDName, Options{}), other.Release(s.t.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSceneWithCRD(t)
			c, down := s.outage()
			l, ctx, write := s.guarded(c, Options{duration: 3 * time.Second})
			s.Check(l.LockCRD(ctx, s.CRDName, Options{}))
			down.Store(true)
			s.Check(takeOver(s))
			down.Store(false)
			if err := write(); !errors.Is(err, ErrLost) || !errors.Is(context.Cause(ctx), ErrLost) {
				t.Errorf("the write gave %v, and the context %v", err, context.Cause(ctx))
			}

			// The Lease's own requests pass, and releasing a lock that is lost allows nothing.
			s.Check(l.Release(ctx))
			s.wantNothingLeft()
			if err := write(); !errors.Is(err, ErrLost) {
				t.Errorf("after the release, the write gave %v", err)
			}
		})
	}
}

func TestARunGivesUpALockThatItCannotRenew(t *testing.T) {
	s := newScene(t)
	c, down := s.outage()
	l, _, write := s.guarded(c, Options{duration: time.Second})
	down.Store(true)
	sleep(l)
	if err := write(); !errors.Is(err, ErrLost) {
		t.Errorf("the write gave %v", err)
	}
}

func TestARenewalThatHangsOrIsToldToWaitIsSentAgain(t *testing.T) {
	for name, disturb := range map[string]func(*http.Request) (*http.Response, error){
		"no answer": func(r *http.Request) (*http.Response, error) {
			<-r.Context().Done()
			return nil, r.Context().Err()
		},
		"429": func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"600"}}, Body: http.NoBody}, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			var renewals atomic.Int64
			_, _, write := s.guarded(s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if r.Method == http.MethodPut && renewals.Add(1) == 1 {
					return disturb(r)
				}
				return next.RoundTrip(r)
			}), Options{})
			sandboxtest.Eventually(t, func() error {
				if renewals.Load() < 2 {
					return errors.New("the renewal has not been sent again")
				}
				return nil
			})
			s.Check(write())
		})
	}
}

func TestARunWritesOnAfterReleasingItsLock(t *testing.T) {
	s := newScene(t)
	l, ctx, write := s.guarded(s.Cluster, Options{})
	s.Check(l.Release(ctx))
	time.Sleep(defaultDuration)
	s.Check(write())
}
