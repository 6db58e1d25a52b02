package lock

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/crd/migrate/kindtest"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

type scene struct {
	*kindtest.Scene
	t *testing.T
}

func newScene(t *testing.T) scene { return scene{kindtest.New(t), t} }

func newSceneWithCRD(t *testing.T) scene {
	s := newScene(t)
	s.Define(kindtest.Version{Name: "v1"})
	return s
}

func (s scene) acquire(c *kube.Cluster, name string, opts Options) *Lock {
	s.t.Helper()
	l, err := Acquire(s.t.Context(), c, s.Namespace, name, opts)
	s.Check(err)
	s.t.Cleanup(func() { _ = l.Release(context.Background()) })
	return l
}

// mortal returns clients and a function after which none of their requests
// arrives. That is all that the server sees of a kill.
func (s scene) mortal() (c *kube.Cluster, kill func()) {
	var dead atomic.Bool
	return s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if dead.Load() {
			return nil, errors.New("killed")
		}
		return next.RoundTrip(r)
	}), func() { dead.Store(true) }
}

func (s scene) wantNothingLeft() {
	s.t.Helper()
	leases, err := s.Core.CoordinationV1().Leases(s.Namespace).List(s.t.Context(), metav1.ListOptions{})
	if s.Check(err); len(leases.Items) > 0 {
		s.t.Errorf("the Lease %s is left", leases.Items[0].Name)
	}
	if crd, err := s.Cluster.CRD(s.t.Context(), s.CRDName); err == nil && crd.Annotations[meta.LockKey] != "" {
		s.t.Errorf("the CRD is still held by %s", crd.Annotations[meta.LockKey])
	}
}

// contend lets several runs take turns, and fails if two are ever inside at once.
func (s scene) contend(hold func(run int, inside func(context.Context) error) error) {
	var holders, turns atomic.Int64
	var group errgroup.Group
	for run := range 4 {
		group.Go(func() error {
			return hold(run, func(ctx context.Context) error {
				defer holders.Add(-1)
				if turns.Add(1); holders.Add(1) > 1 {
					return errors.New("two holders at once")
				}
				return kube.Sleep(ctx, 300*time.Millisecond)
			})
		})
	}
	if s.Check(group.Wait()); turns.Load() != 4 {
		s.t.Errorf("%d of 4 runs had a turn", turns.Load())
	}
	s.wantNothingLeft()
}

func TestTwoHoldersOfAReleaseNeverOverlap(t *testing.T) {
	s := newScene(t)
	s.contend(func(_ int, inside func(context.Context) error) error {
		l, err := Acquire(t.Context(), s.Cluster, s.Namespace, "shop", Options{})
		if err != nil {
			return err
		}
		return errors.Join(inside(t.Context()), l.Release(t.Context()))
	})
}

func TestTwoHoldersOfACRDNeverOverlap(t *testing.T) {
	s := newSceneWithCRD(t)
	s.contend(func(run int, inside func(context.Context) error) error {
		if run < 2 {
			return WithCRD(t.Context(), s.Cluster, s.Namespace, s.CRDName, Options{}, inside)
		}
		l, err := Acquire(t.Context(), s.Cluster, s.Namespace, strings.Repeat("r", run), Options{})
		if err != nil {
			return err
		}
		return errors.Join(l.LockCRD(t.Context(), s.CRDName, Options{}), l.LockCRD(t.Context(), s.CRDName, Options{}), inside(t.Context()), l.Release(t.Context()))
	})
}

func TestAKilledHolderIsTakenOverAndKnowsIt(t *testing.T) {
	s := newSceneWithCRD(t)
	c, kill := s.mortal()
	killed := s.acquire(c, "shop", Options{})
	s.Check(killed.LockCRD(t.Context(), s.CRDName, Options{}))
	lease, err := readLease(t.Context(), s.Cluster, killed.self)
	if s.Check(err); *lease.Spec.LeaseDurationSeconds != 10 {
		t.Errorf("the Lease lasts %d s", *lease.Spec.LeaseDurationSeconds)
	}
	kill()

	// The timeout is for live holders only.
	var messages []string
	next := s.acquire(s.Cluster, "shop", Options{Timeout: time.Millisecond, OnWait: func(m string) { messages = append(messages, m) }})
	if !killed.guard.isPaused() {
		t.Error("the lock was taken before its holder had stopped writing")
	}
	if len(messages) != 1 || !strings.Contains(messages[0], killed.self.identity) {
		t.Errorf("told %q", messages)
	}
	s.Check(next.LockCRD(t.Context(), s.CRDName, Options{OnWait: func(m string) { t.Errorf("waited again: %s", m) }}))
	if err := killed.LockCRD(t.Context(), s.CRDName, Options{}); err == nil {
		t.Error("the killed run took the CRD back")
	}
	s.Check(next.Release(t.Context()))
	s.wantNothingLeft()
}

func TestACRDThatAKilledRunHeldGoesToAnotherRelease(t *testing.T) {
	s := newSceneWithCRD(t)
	c, kill := s.mortal()
	s.Check(s.acquire(c, "shop", Options{duration: 3 * time.Second}).LockCRD(t.Context(), s.CRDName, Options{}))
	kill()
	other := s.acquire(s.Cluster, "other", Options{})
	s.Check(other.LockCRD(t.Context(), s.CRDName, Options{}))
	if got := s.CRD(s.CRDName).Annotations[meta.LockKey]; got != other.self.String() {
		t.Errorf("it is held by %q", got)
	}
}

func TestALiveHolderIsNeverTakenOver(t *testing.T) {
	s := newSceneWithCRD(t)
	// The lock outlives the context that it was taken with: going back needs it.
	ctx, cancel := context.WithCancel(t.Context())
	l, err := Acquire(ctx, s.Cluster, s.Namespace, "shop", Options{})
	s.Check(err)
	cancel()
	s.Check(l.LockCRD(t.Context(), s.CRDName, Options{}))

	_, err = Acquire(t.Context(), s.Cluster, s.Namespace, "shop", Options{Timeout: time.Millisecond})
	s.WantError(err, ErrLocked.Error(), l.self.identity, s.Namespace+"/shop")
	if _, err := AwaitCRD(t.Context(), s.Cluster, s.CRDName, nil, Options{Timeout: time.Millisecond}); !errors.Is(err, ErrLocked) {
		t.Errorf("AwaitCRD: %v", err)
	}
	if waited, err := AwaitCRD(t.Context(), s.Cluster, s.CRDName, l, Options{}); waited || err != nil {
		t.Errorf("AwaitCRD for the holder: %t, %v", waited, err)
	}
	if identity, err := Holder(t.Context(), s.Cluster, s.Namespace, "shop"); identity != l.self.identity || l.guard.isLost() {
		t.Errorf("the holder is %q, %v", identity, err)
	}
	s.Check(l.Release(ctx))
	s.wantNothingLeft()
}

func TestAWaitEndsWithItsContext(t *testing.T) {
	s := newScene(t)
	s.acquire(s.Cluster, "shop", Options{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := Acquire(ctx, s.Cluster, s.Namespace, "shop", Options{OnWait: func(string) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestAHolderWhoseLeaseIsDeletedStopsAndSparesTheNext(t *testing.T) {
	s := newSceneWithCRD(t)
	var next *Lock
	err := WithCRD(t.Context(), s.Cluster, s.Namespace, s.CRDName, Options{}, func(ctx context.Context) error {
		h, _ := parseHolder(s.CRD(s.CRDName).Annotations[meta.LockKey])
		s.Check(s.Core.CoordinationV1().Leases(s.Namespace).Delete(ctx, h.lease, metav1.DeleteOptions{}))
		next = s.acquire(s.Cluster, strings.TrimPrefix(h.lease, leasePrefix), Options{})
		s.Check(next.LockCRD(t.Context(), s.CRDName, Options{}))
		<-ctx.Done()
		return ctx.Err()
	})
	if !errors.Is(err, ErrLost) {
		t.Errorf("got %v", err)
	}
	lease, err := readLease(t.Context(), s.Cluster, next.self)
	if s.Check(err); lease == nil || s.CRD(s.CRDName).Annotations[meta.LockKey] != next.self.String() {
		t.Error("the old holder freed what the next one holds")
	}
}

func TestHoldingAMissingCRD(t *testing.T) {
	s := newScene(t)
	if err := s.acquire(s.Cluster, "shop", Options{}).LockCRD(t.Context(), s.CRDName, Options{}); !apierrors.IsNotFound(err) {
		t.Errorf("got %v", err)
	}
}

func TestARenewalCountsThoughItsAnswerIsLost(t *testing.T) {
	s := newScene(t)
	l := s.acquire(s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err == nil && r.Method == http.MethodPut && response.StatusCode == http.StatusOK {
			return nil, errors.Join(errors.New("lost"), response.Body.Close())
		}
		return response, err
	}), "shop", Options{})
	period, _ := l.guard.present()
	select {
	case <-period.Ended():
		t.Fatal("the run's writes were paused")
	case <-time.After(defaultDuration):
	}
}

func TestLockingACRDThatAlwaysConflictsGivesUp(t *testing.T) {
	s := newSceneWithCRD(t)
	var patches atomic.Int64
	conflicting := s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Header.Get("Content-Type") != string(types.MergePatchType) {
			return next.RoundTrip(r)
		}
		// Another client changes the CRD between each read and the write that follows it.
		label := fmt.Appendf(nil, `{"metadata":{"labels":{"change":"n%d"}}}`, patches.Add(1))
		if _, err := s.Cluster.CRDs.Patch(r.Context(), s.CRDName, types.MergePatchType, label, metav1.PatchOptions{}); err != nil {
			return nil, err
		}
		return next.RoundTrip(r)
	})
	l := s.acquire(conflicting, "a", Options{})
	if err := l.LockCRD(t.Context(), s.CRDName, Options{}); !apierrors.IsConflict(err) {
		t.Errorf("after %d patches: %v", patches.Load(), err)
	}
}

func TestTheLeaseDoesNotWaitForTheLimiter(t *testing.T) {
	s := newScene(t)
	var stuck, requests sync.WaitGroup
	stuck.Add(kube.Width)
	busy := s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if !strings.Contains(r.URL.Path, "/configmaps") {
			return next.RoundTrip(r)
		}
		stuck.Done()
		<-r.Context().Done()
		return nil, r.Context().Err()
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer requests.Wait()
	defer cancel()
	for range kube.Width {
		requests.Go(func() { _, _ = busy.Core.CoreV1().ConfigMaps(s.Namespace).List(ctx, metav1.ListOptions{}) })
	}
	stuck.Wait()

	l := s.acquire(busy, "a", Options{})
	acquired, err := readLease(ctx, busy, l.self)
	s.Check(err)
	sandboxtest.Eventually(t, func() error {
		lease, err := readLease(ctx, busy, l.self)
		if err == nil && lease.ResourceVersion == acquired.ResourceVersion {
			return errors.New("the Lease has not been renewed")
		}
		return err
	})
	s.Check(l.Release(ctx))
	s.Check(ctx.Err())
}
