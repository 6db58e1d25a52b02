// Package lock keeps two runs off one release, and off one CRD. A lock is a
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
	// ErrHeld means that another run held the lock, or the CRD, until the timeout.
	ErrHeld = errors.New("held by another run")
	// ErrLost means that the lock has been lost or released.
	ErrLost = errors.New("the lock is no longer held")
)

// Options say how to wait for another run.
type Options struct {
	// Timeout is the longest wait for a live holder. Zero means five minutes.
	// Finding out that a holder is dead takes about ten seconds, whatever it is.
	Timeout time.Duration
	// OnWait, if set, is called once for each holder that is waited for.
	OnWait func(message string)

	duration time.Duration // Of the Lease; tests shorten it.
}

// Lock is a held lock. It is safe for concurrent use.
type Lock struct {
	cluster  *kube.Cluster
	leases   coordinationclient.LeaseInterface
	self     holder
	duration time.Duration

	guard   *guard
	stop    context.CancelFunc
	stopped chan struct{}
	// lease is as last written. It belongs to the renewal until stopped is closed.
	lease *coordinationv1.Lease

	mu       sync.Mutex
	released bool
	// crds has the value of Annotation that is to be removed from each CRD.
	crds map[string]string
	dead map[holder]bool

	release    sync.Once
	releaseErr error
}

// Acquire locks the release of this name in a namespace, which must exist. The
// lock is renewed until Release, even after ctx is cancelled. It guards the writes of a context that comes from Guard.
func Acquire(ctx context.Context, c *kube.Cluster, namespace, name string, opts Options) (*Lock, error) {
	if err := blob.CheckOwner(name); err != nil {
		return nil, fmt.Errorf("release: %w", err)
	}
	return acquire(ctx, c, namespace, name, newWaiter("release "+namespace+"/"+name, opts), opts)
}

func acquire(ctx context.Context, c *kube.Cluster, namespace, name string, w *waiter, opts Options) (*Lock, error) {
	host, _ := os.Hostname() // Only for the reader: the random part makes the identity unique.
	l := &Lock{
		cluster:  c,
		leases:   c.Core.CoordinationV1().Leases(namespace),
		self:     holder{namespace, leasePrefix + name, fmt.Sprintf("%s:%d:%.10s", host, os.Getpid(), rand.Text())},
		duration: cmp.Or(opts.duration, defaultDuration),
		guard:    guardOf(ctx),
		stopped:  make(chan struct{}),
		crds:     map[string]string{},
		dead:     map[holder]bool{},
	}
	var expired *coordinationv1.Lease
	for {
		sent := time.Now()
		lease, err := l.take(ctx, name, expired)
		if err == nil {
			l.lease = lease
			l.guard.extend(sent, l.duration)
			renewal, stop := context.WithCancel(unguarded(context.WithoutCancel(ctx)))
			l.stop = stop
			go l.renew(renewal)
			return l, nil
		}
		raced := apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || expired != nil && apierrors.IsNotFound(err)
		if !raced {
			return nil, fmt.Errorf("lock %s: %w", w.subject, err)
		}
		if expired, err = l.awaitLease(ctx, w); err != nil {
			return nil, err
		}
	}
}

// take creates the Lease, or writes over one that has expired.
func (l *Lock) take(ctx context.Context, name string, expired *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	ctx = kube.WithoutLimit(ctx)
	now := metav1.NowMicro()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{
			Name:   l.self.lease,
			Labels: map[string]string{blob.StoreLabel: string(blob.Lock), blob.OwnerLabel: name},
		},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &l.self.identity,
			LeaseDurationSeconds: new(int32(l.duration / time.Second)),
			AcquireTime:          &now,
			RenewTime:            &now,
		},
	}
	var written *coordinationv1.Lease
	err := kube.Retry(ctx, func() (err error) {
		if expired == nil {
			written, err = l.leases.Create(ctx, lease, metav1.CreateOptions{FieldManager: blob.FieldManager})
			return err
		}
		lease.UID, lease.ResourceVersion = expired.UID, expired.ResourceVersion
		written, err = l.leases.Update(ctx, lease, metav1.UpdateOptions{FieldManager: blob.FieldManager})
		return err
	})
	return written, err
}

// awaitLease returns the Lease once it may be written over, or nil once it is gone.
func (l *Lock) awaitLease(ctx context.Context, w *waiter) (*coordinationv1.Lease, error) {
	for {
		lease, err := readLease(ctx, l.cluster, l.self)
		if err != nil {
			return nil, fmt.Errorf("lock %s: %w", w.subject, err)
		}
		if lease == nil {
			return nil, nil
		}
		// It is ours if the response to our own write was lost.
		other := holder{l.self.namespace, l.self.lease, identityOf(lease)}
		if other == l.self || other.identity == "" {
			return lease, nil
		}
		if w.expired(lease) {
			return lease, nil
		}
		if err := w.pause(ctx, other); err != nil {
			return nil, err
		}
	}
}

// Lost is closed when the lock has been taken or deleted by someone else, or
// could not be renewed in time. Release does not close it.
func (l *Lock) Lost() <-chan struct{} { return l.guard.Lost() }

// Release frees the CRDs that are held, and deletes the Lease if it is still
// ours. It works with a cancelled context. Later calls return the first's result.
func (l *Lock) Release(ctx context.Context) error {
	l.release.Do(func() {
		ctx, cancel := context.WithTimeout(unguarded(context.WithoutCancel(ctx)), releaseTimeout)
		defer cancel()
		err := l.FreeCRDs(ctx)
		l.stop()
		<-l.stopped
		go l.guard.outlast(l.duration)
		l.releaseErr = errors.Join(err, l.deleteLease(ctx))
	})
	return l.releaseErr
}

func (l *Lock) deleteLease(ctx context.Context) error {
	for lease := l.lease; lease != nil && identityOf(lease) == l.self.identity; {
		err := kube.Retry(ctx, func() error {
			return l.leases.Delete(ctx, lease.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
		})
		if err == nil || apierrors.IsNotFound(err) {
			return nil
		}
		if apierrors.IsConflict(err) {
			lease, err = readLease(ctx, l.cluster, l.self)
		}
		if err != nil {
			return fmt.Errorf("unlock release %s: %w", l.self.release(), err)
		}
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
