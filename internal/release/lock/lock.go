// Package lock keeps two runs from changing one release, or one CRD, at the same time. A lock is a
// Lease that its holder renews. A holder counts as dead once its Lease has been
// seen not to change for its whole duration, so no two clocks are ever compared.
//
// client-go's leader election has the same rule, but it cannot tell its caller
// whether the holder is alive, and it leaves the Lease behind.
package lock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
)

const (
	leasePrefix     = "dunnage.lock."
	crdPrefix       = "dunnage-crd."
	defaultDuration = 10 * time.Second
	defaultTimeout  = 5 * time.Minute
	releaseTimeout  = 15 * time.Second
)

var (
	// ErrLocked means that another run had locked the release, or the CRD, until the timeout.
	ErrLocked = errors.New("locked by another run")
	// ErrLost means that the lock has been lost or released.
	ErrLost = errors.New("the lock is no longer held")
)

// Options say how to wait for another run.
type Options struct {
	// Timeout is the longest wait for a live holder. Zero means five minutes.
	// Finding out that a holder is dead takes about ten seconds, however short the timeout is.
	Timeout time.Duration
	// OnWait, if set, is called once for each holder that is waited for.
	OnWait func(message string)
	// Planning says that the caller has not begun its change, and starts over after any wait. If it waits for a run that is
	// waiting for it, it unlocks its CRDs. Of two runs that have both begun, one gets ErrDeadlock.
	Planning bool
	// OnPause, if set, is called when the run's writes begin to wait for a renewal of its lock. Another goroutine calls it.
	OnPause func(message string)
	// WithExemption, if set, makes the lock's writes once it is acquired. It may call one again, after it has got it past admission.
	WithExemption func(ctx context.Context, write func() error) error
	// Progress, if set, returns the text that each renewal leaves on the Lease for Read. Another goroutine calls it.
	Progress func() string

	duration time.Duration // The Lease's duration, which tests shorten.
}

// Lock is a lock that this run has acquired. It is safe for concurrent use.
type Lock struct {
	cluster  *kube.Cluster
	leases   coordinationclient.LeaseInterface
	self     holder // The name under which this run acquired the lock. See holder.resumed.
	subject  string
	duration time.Duration
	onPause  func(message string)
	exempt   func(ctx context.Context, write func() error) error
	progress func() string

	guard   *guard
	stop    context.CancelFunc
	stopped chan struct{}
	// lease is the Lease as it was last written. Only the goroutine that renews it may use it until stopped is closed.
	lease *coordinationv1.Lease
	// lastWriteFailed is that goroutine's too.
	lastWriteFailed bool

	mu       sync.Mutex
	released bool
	// resumptions counts the attempts to go on after the lock was not renewed in time.
	resumptions int
	// crds has the CRDs that Release unlocks.
	crds map[string]crdLock
	// dead has the holders of CRD locks whose Leases were found gone or expired.
	dead map[holder]bool
	// awaited has the name of the CRD that each of the run's waits is for.
	awaited map[*waiter]string

	release    sync.Once
	releaseErr error
}

// Acquire locks the release of this name in a namespace, which must exist. The
// lock is renewed until Release, even after ctx is cancelled. It guards the writes of a context that comes from Guard.
func Acquire(ctx context.Context, c *kube.Cluster, namespace, name string, opts Options) (*Lock, error) {
	if err := blob.CheckName(name); err != nil {
		return nil, fmt.Errorf("release: %w", err)
	}
	return acquire(ctx, c, namespace, name, newWaiter("release "+namespace+"/"+name, opts), opts)
}

func acquire(ctx context.Context, c *kube.Cluster, namespace, name string, w *waiter, opts Options) (*Lock, error) {
	host, _ := os.Hostname() // The host name only informs people. The random part makes the identity unique.
	l := &Lock{
		cluster:  c,
		leases:   c.Core.CoordinationV1().Leases(namespace),
		self:     holder{namespace, leasePrefix + name, fmt.Sprintf("%s:%d:%.10s", host, os.Getpid(), rand.Text())},
		subject:  w.subject,
		duration: cmp.Or(opts.duration, defaultDuration),
		onPause:  opts.OnPause,
		exempt:   opts.WithExemption,
		progress: opts.Progress,
		guard:    guardOf(ctx),
		stopped:  make(chan struct{}),
		crds:     map[string]crdLock{},
		dead:     map[holder]bool{},
		awaited:  map[*waiter]string{},
	}
	taken := false // The first attempt creates the Lease without reading it, since it seldom exists.
	err := kube.RetryOnConflict(ctx, func() (err error) {
		var expired *coordinationv1.Lease
		if taken {
			expired, err = l.awaitLease(ctx, w)
			if err != nil {
				return err
			}
		}
		sent := time.Now()
		l.lease, err = l.take(ctx, name, expired)
		if err == nil {
			l.guard.begin(sent, l.duration)
			return nil
		}
		err = fmt.Errorf("lock %s: %w", w.subject, err)
		deletedMeanwhile := expired != nil && apierrors.IsNotFound(err)
		taken = apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || deletedMeanwhile
		if taken {
			return kube.AsConflict(err)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	renewal, stop := context.WithCancel(unguarded(context.WithoutCancel(ctx)))
	l.stop = stop
	go l.renew(renewal)
	return l, nil
}

func (l *Lock) withExemption(ctx context.Context, write func() error) error {
	if l.exempt == nil {
		return write()
	}
	return l.exempt(ctx, write)
}

// take creates the Lease, or writes over one that has expired.
func (l *Lock) take(ctx context.Context, name string, expired *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	ctx = kube.WithoutLimit(ctx)
	now := metav1.NowMicro()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:   l.self.lease,
			Labels: map[string]string{meta.StoreLabel: string(meta.StoreLock), meta.StoreOwnerLabel: name},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &l.self.identity,
			LeaseDurationSeconds: new(int32(l.duration / time.Second)),
			AcquireTime:          &now,
			RenewTime:            &now,
		},
	}
	return kube.Fetch(ctx, func() (*coordinationv1.Lease, error) {
		if expired == nil {
			return l.leases.Create(ctx, lease, metav1.CreateOptions{FieldManager: blob.FieldManager})
		}
		lease.UID, lease.ResourceVersion = expired.UID, expired.ResourceVersion
		return l.leases.Update(ctx, lease, metav1.UpdateOptions{FieldManager: blob.FieldManager})
	})
}

// awaitLease returns the Lease once it may be written over, or nil once it is gone.
func (l *Lock) awaitLease(ctx context.Context, w *waiter) (lease *coordinationv1.Lease, _ error) {
	err := w.untilFree(ctx, func() (_ *holder, err error) {
		lease, err = readLease(ctx, l.cluster, l.self)
		if err != nil {
			return nil, fmt.Errorf("lock %s: %w", w.subject, err)
		}
		if lease == nil {
			return nil, nil
		}
		// The holder is this run if the response to its own write was lost.
		current := holder{l.self.namespace, l.self.lease, identityOf(lease)}
		if current == l.self || current.identity == "" || w.expired(lease) {
			return nil, nil
		}
		return &current, nil
	})
	return lease, err
}

// Release unlocks the CRDs, and deletes the Lease if it is still
// ours. It works with a cancelled context. Later calls return the first's result.
func (l *Lock) Release(ctx context.Context) error {
	l.release.Do(func() {
		ctx, cancel := context.WithTimeout(unguarded(context.WithoutCancel(ctx)), releaseTimeout)
		defer cancel()
		err := l.UnlockCRDs(ctx)
		l.stop()
		<-l.stopped
		go l.guard.keepOpen(l.duration)
		l.releaseErr = errors.Join(err, l.withExemption(ctx, func() error { return l.deleteLease(ctx) }))
	})
	return l.releaseErr
}

// deleteLease reads the Lease again after a conflict, since a renewal may have taken effect after it was cancelled.
func (l *Lock) deleteLease(ctx context.Context) error {
	lease := l.lease
	err := kube.RetryOnConflict(ctx, func() error {
		if lease == nil || runOf(identityOf(lease)) != l.self.identity {
			return nil
		}
		err := kube.Retry(ctx, func() error {
			return l.leases.Delete(ctx, lease.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
		})
		if !apierrors.IsConflict(err) {
			return err
		}
		var readErr error
		lease, readErr = readLease(ctx, l.cluster, l.self)
		return cmp.Or(readErr, err)
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("unlock release %s: %w", l.self.release(), err)
	}
	return nil
}

// readLease returns the Lease that a holder names, or nil if there is none.
func readLease(ctx context.Context, c *kube.Cluster, h holder) (*coordinationv1.Lease, error) {
	lease, err := kube.Fetch(ctx, func() (*coordinationv1.Lease, error) {
		return c.Core.CoordinationV1().Leases(h.namespace).Get(kube.WithoutLimit(ctx), h.lease, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return lease, err
}

func identityOf(lease *coordinationv1.Lease) string {
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}
