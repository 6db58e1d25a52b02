package lock

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// guarded takes a lock for a run, and returns a write of that run that does not heed the end of its context.
func (s scene) guarded() (l *Lock, ctx context.Context, write func() error) {
	ctx, stop := Guard(s.t.Context())
	s.t.Cleanup(stop)
	l, err := Acquire(ctx, s.Cluster, s.Namespace, "shop", Options{})
	s.Check(err)
	s.t.Cleanup(func() { _ = l.Release(ctx) })
	return l, ctx, func() error {
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "written-"}}
		_, err := s.Cluster.Core.CoreV1().ConfigMaps(s.Namespace).Create(context.WithoutCancel(ctx), object, metav1.CreateOptions{})
		return err
	}
}

func TestAHolderThatHasSleptWritesNothingMore(t *testing.T) {
	s := newScene(t)
	l, ctx, write := s.guarded()
	s.Check(write())

	// On waking, the renewal has not run yet, and only the wall clock shows the time that has passed.
	l.stop()
	<-l.stopped
	l.guard.extend(time.Now().Round(0).Add(-time.Hour), l.duration)
	if err := write(); !errors.Is(err, ErrLost) || !errors.Is(context.Cause(ctx), ErrLost) {
		t.Errorf("the write gave %v, and the context %v", err, context.Cause(ctx))
	}

	// The Lease's own requests pass, and releasing a lock that is lost allows nothing.
	s.Check(l.Release(ctx))
	s.wantNothingLeft()
	if err := write(); !errors.Is(err, ErrLost) {
		t.Errorf("after the release, the write gave %v", err)
	}
}

func TestARunWritesOnAfterReleasingItsLock(t *testing.T) {
	s := newScene(t)
	l, ctx, write := s.guarded()
	s.Check(l.Release(ctx))
	time.Sleep(defaultDuration)
	s.Check(write())
}
