// Package change is the one way to change a CRD in the cluster. An Editor waits for other runs that have locked the CRD,
// reads it, writes with the resourceVersion that it read as a precondition, reads again after a conflict, and waits until
// the API server serves the result.
//
// What the change should be, and whether it is safe for the stored custom resources, is for the caller to decide.
package change

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
)

// ErrGone means that the CRD does not exist any more, or is being deleted.
var ErrGone = errors.New("it was deleted while this run was under way")

// Sender makes one request, as often as its errors call for.
type Sender func(ctx context.Context, request func(context.Context) error) error

// Editor reads and writes one CRD. It has no state, and only Cluster and Name must be set.
type Editor struct {
	Cluster *kube.Cluster
	Name    string

	// Lock is the lock of the release that the caller's run works on, if any. Read does not wait for that run.
	Lock *lock.Lock
	// Locked says that the caller has locked the CRD, so that Read has nobody to wait for. WithLock sets it.
	Locked      bool
	LockOptions lock.Options

	// SendRead and SendWrite, if set, replace kube.Retry. A rollout retries for longer, and notes what it has written.
	SendRead, SendWrite Sender
	// OnSpecWritten, if set, is called by Change between the write and the wait for the server.
	OnSpecWritten func(ctx context.Context, outline *unstructured.Unstructured) error
	// AwaitNoticed, if set, spares Change the polling until kube.Noticed holds. It returns the CRD as it is then, or its outline.
	AwaitNoticed func(ctx context.Context, written *meta.CRD) (*meta.CRD, error)
	// ServeTimeout, if set, bounds the wait until the server serves what was written.
	ServeTimeout time.Duration
}

// Live is a CRD as it was read.
type Live struct {
	// Outline is the kube.Outline of what the server returned, which shows any write fence.
	Outline *unstructured.Unstructured
	// CRD is the whole CRD, without the write fence.
	CRD *meta.CRD
}

// WithLock locks the CRD while fn runs, for a change that belongs to no release. The Lease is in the namespace, which is
// created if it is missing. If the lock is lost, fn's context ends and none of its further writes is sent.
func (e Editor) WithLock(ctx context.Context, namespace string, fn func(context.Context, Editor) error) error {
	if err := e.Cluster.EnsureNamespace(ctx, namespace); err != nil {
		return err
	}
	return lock.WithCRD(ctx, e.Cluster, namespace, e.Name, e.LockOptions, func(ctx context.Context) error {
		e.Locked = true
		return fn(ctx, e)
	})
}

// Get returns the CRD as it is now, whoever has locked it. The result is zero if the CRD does not exist.
func (e Editor) Get(ctx context.Context) (Live, error) {
	var crd *meta.CRD
	err := send(ctx, e.SendRead, func(ctx context.Context) (err error) {
		crd, err = e.Cluster.CRDs.Get(ctx, e.Name, metav1.GetOptions{})
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		return Live{}, nil
	case err != nil:
		return Live{}, err
	}
	return Live{Outline: kube.Outline(crd), CRD: crdschema.AsDefined(crd)}, nil
}

// Read returns the CRD at a moment when no other run has locked it. The error is ErrGone if it has been deleted.
func (e Editor) Read(ctx context.Context) (Live, error) {
	for {
		live, err := e.Get(ctx)
		if err != nil {
			return Live{}, err
		}
		if live.CRD == nil || live.CRD.DeletionTimestamp != nil {
			return Live{}, ErrGone
		}
		if !e.Locked && live.CRD.Annotations[meta.LockKey] != "" {
			waited, err := lock.AwaitCRD(ctx, e.Cluster, e.Name, e.Lock, e.LockOptions)
			if err != nil {
				return Live{}, err
			}
			if waited && !e.lockIsStale(ctx, live.CRD) {
				continue // The other run may have changed the CRD.
			}
		}
		return live, nil
	}
}

// lockIsStale reports whether the CRD is just as it was before a wait for its lock has ended. The run that locked it has
// then died. Only a Lock remembers that, so an Editor without one would otherwise wait for the same run again and again.
func (e Editor) lockIsStale(ctx context.Context, before *meta.CRD) bool {
	if e.Lock != nil {
		return false
	}
	now, _ := e.Get(ctx) // The caller reads again, and reports the error.
	return now.CRD != nil && now.CRD.ResourceVersion == before.ResourceVersion
}

// Edit calls write with the CRD as Read returns it, and again after each conflict, for a bounded time. Every request of
// write must have the resourceVersion of what was read, or of its own previous write, as a precondition.
func (e Editor) Edit(ctx context.Context, write func(Live) error) error {
	return kube.RetryOnConflict(ctx, func() error {
		live, err := e.Read(ctx)
		if err != nil {
			return err
		}
		return write(live)
	})
}

func send(ctx context.Context, sender Sender, request func(context.Context) error) error {
	if sender != nil {
		return sender(ctx, request)
	}
	return kube.Retry(ctx, func() error { return request(ctx) })
}
