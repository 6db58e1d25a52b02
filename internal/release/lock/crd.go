package lock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
)

// parallelPatches bounds the requests that unlock CRDs or lock them again, which do not pass the limiter.
const parallelPatches = 8

// crdLock is what a run knows of one CRD's meta.LockKey.
type crdLock struct {
	holder holder
	// confirmed is set once the CRD is known to have been locked by this run.
	confirmed bool
}

// LockCRD locks a CRD until Release. Locking one twice is fine.
// If the CRD does not exist, apierrors.IsNotFound is true for the error.
func (l *Lock) LockCRD(ctx context.Context, crdName string, opts Options) error {
	w := newWaiter("CustomResourceDefinition "+crdName, opts)
	return kube.RetryOnConflict(ctx, func() error {
		crd, err := awaitFree(ctx, l.cluster, crdName, l, w)
		if err != nil {
			return err
		}
		if err := l.withExemption(ctx, func() error { return l.annotateCRD(ctx, crd) }); err != nil {
			return fmt.Errorf("lock %s: %w", w.subject, err)
		}
		return nil
	})
}

// annotateCRD names this run in a CRD's meta.LockKey. It fails with a conflict if the CRD has changed since it was read.
func (l *Lock) annotateCRD(ctx context.Context, crd *metav1.PartialObjectMetadata) error {
	return l.lockBy(crd.Name, func(self holder) error { return writeHolder(ctx, l.cluster, crd, self) })
}

// LockCRDBy locks a CRD by a write that the caller makes anyway, since every write of a large CRD keeps the API server busy
// for up to a second. The write must set meta.LockKey to the value that it is given. As its precondition it must
// have a resourceVersion at which no other run had locked the CRD.
func (l *Lock) LockCRDBy(crdName string, write func(value string) error) error {
	return l.lockBy(crdName, func(self holder) error { return write(self.String()) })
}

func (l *Lock) lockBy(crdName string, write func(self holder) error) error {
	// The CRD is noted before the write, so that Release unlocks it even if the response gets lost.
	self, err := l.noteCRD(crdName)
	if err != nil {
		return err
	}
	if err := write(self); err != nil {
		return err
	}
	return l.confirmCRD(crdName, self)
}

// UnlockCRDBy makes a run's last write to a CRD, which may remove meta.LockKey. If it does, Release has no write to make.
func (l *Lock) UnlockCRDBy(crdName string, write func() (written metav1.Object, _ error)) error {
	// A run that resumes meanwhile must not take the missing annotation for the work of another run.
	l.editCRD(crdName, func(crd crdLock) { l.crds[crdName] = crdLock{holder: crd.holder} })
	written, err := write()
	if err == nil && written.GetAnnotations()[meta.LockKey] == "" {
		l.editCRD(crdName, func(crdLock) { delete(l.crds, crdName) })
	}
	return err
}

// editCRD calls edit under the mutex, if this run may have locked the CRD.
func (l *Lock) editCRD(name string, edit func(crdLock)) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if crd, noted := l.crds[name]; noted {
		edit(crd)
	}
}

// writeHolder sets a CRD's meta.LockKey. It fails with a conflict if the CRD has changed since it was read.
func writeHolder(ctx context.Context, c *kube.Cluster, crd *metav1.PartialObjectMetadata, h holder) error {
	if crd.Annotations[meta.LockKey] == h.String() {
		return nil
	}
	patch := metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: crd.ResourceVersion,
		Annotations:     map[string]string{meta.LockKey: h.String()},
	}}
	return patchCRD(ctx, c, crd.Name, types.MergePatchType, patch)
}

// relockCRDs puts this run's new name on the CRDs that it has locked. It returns ErrLost if another run has had one meanwhile.
func (l *Lock) relockCRDs(ctx context.Context, self holder, names []string) error {
	var group errgroup.Group
	group.SetLimit(parallelPatches)
	for _, name := range names {
		group.Go(func() error {
			err := kube.RetryOnConflict(ctx, func() error {
				crd, err := readCRD(ctx, l.cluster, name)
				if err != nil {
					return err
				}
				if h, _ := parseHolder(crd.Annotations[meta.LockKey]); !h.sameRun(self) {
					return ErrLost
				}
				return writeHolder(ctx, l.cluster, crd, self)
			})
			switch {
			case apierrors.IsNotFound(err): // A run deletes a CRD while it has it locked.
				return nil
			case err != nil:
				return err
			}
			return l.confirmCRD(name, self)
		})
	}
	return group.Wait()
}

func readCRD(ctx context.Context, c *kube.Cluster, name string) (*metav1.PartialObjectMetadata, error) {
	return kube.Fetch(ctx, func() (*metav1.PartialObjectMetadata, error) {
		return c.Metadata.Resource(meta.CRDs()).Get(ctx, name, metav1.GetOptions{})
	})
}

// WithCRD locks a CRD while fn runs, for work that belongs to no release. The
// Lease is in the namespace, which must exist. The context that fn gets is guarded: see Guard.
func WithCRD(ctx context.Context, c *kube.Cluster, namespace, crdName string, opts Options, fn func(context.Context) error) error {
	// The Lease has the same name each time, so that the next run takes over one that a killed run has left.
	name := fmt.Sprintf("%s%.16s", crdPrefix, record.Sum([]byte(crdName)))
	ctx, stop := Guard(ctx)
	defer stop()
	l, err := acquire(ctx, c, namespace, name, newWaiter("CustomResourceDefinition "+crdName, opts), opts)
	if err != nil {
		return err
	}
	err = l.LockCRD(ctx, crdName, opts)
	if err == nil {
		err = fn(ctx)
	}
	if err != nil && errors.Is(context.Cause(ctx), ErrLost) {
		err = ErrLost
	}
	// A failure to unlock does not fail the work, since a lock that is left behind expires.
	_ = l.Release(ctx)
	return err
}

// AwaitCRD returns once no other live run has locked the CRD. own is the caller's lock, and may be nil.
// It writes nothing, unless it has to give way: see Options.Planning.
// If it waited, what was read of the CRD before may be stale.
func AwaitCRD(ctx context.Context, c *kube.Cluster, crdName string, own *Lock, opts Options) (waited bool, err error) {
	w := newWaiter("CustomResourceDefinition "+crdName, opts)
	_, err = awaitFree(ctx, c, crdName, own, w)
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return w.waited(), err
}

// awaitFree returns the CRD's metadata from a moment when no other live run had locked it.
func awaitFree(ctx context.Context, c *kube.Cluster, name string, own *Lock, w *waiter) (crd *metav1.PartialObjectMetadata, _ error) {
	defer own.noteWait(w, name)()
	err := w.untilFree(ctx, func() (_ *holder, err error) {
		crd, err = readCRD(ctx, c, name)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", w.subject, err)
		}
		h, locked := parseHolder(crd.Annotations[meta.LockKey])
		if !locked || own.ignores(h) {
			return nil, nil
		}
		lease, err := readLease(ctx, c, h)
		switch {
		case apierrors.IsForbidden(err):
			// Without its Lease the holder cannot be found dead, so only the removal of its annotation ends the wait.
			if w.overdue() {
				return nil, fmt.Errorf("%s is %w, %s. To tell whether that run is alive, you need permission to get Leases in namespace %s",
					w.subject, ErrLocked, h.run(), h.namespace)
			}
		case err != nil:
			return nil, fmt.Errorf("find out who has locked %s: %w", w.subject, err)
		case lease == nil || identityOf(lease) != h.identity || w.expired(lease):
			own.noteDead(h)
			return nil, nil
		default:
			return &h, own.avoidDeadlock(ctx, w, h, lease)
		}
		return &h, nil
	})
	return crd, err
}

// ignores reports whether a holder is this run, or one that it has found dead:
// a killed run that had locked many CRDs is waited for once.
func (l *Lock) ignores(h holder) bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return h.sameRun(l.self) || l.dead[h]
}

func (l *Lock) noteDead(h holder) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dead[h] = true
}

// noteCRD returns the name under which this run is about to lock a CRD.
func (l *Lock) noteCRD(name string) (holder, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.released || l.guard.isLost() {
		return holder{}, ErrLost
	}
	self := l.self.resumed(l.resumptions)
	if !l.crds[name].confirmed {
		l.crds[name] = crdLock{holder: self}
	}
	return self, nil
}

// confirmCRD notes that a CRD has this name of the run. If the run has taken a new name since, the CRD must be locked again.
func (l *Lock) confirmCRD(name string, self holder) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if self != l.self.resumed(l.resumptions) {
		return kube.AsConflict(kube.ErrPaused)
	}
	l.crds[name] = crdLock{holder: self, confirmed: true}
	return nil
}

// Inherit makes Release also unlock a CRD that an earlier run of this release has left locked.
func (l *Lock) Inherit(crd metav1.Object) {
	h, locked := parseHolder(crd.GetAnnotations()[meta.LockKey])
	l.mu.Lock()
	defer l.mu.Unlock()
	_, noted := l.crds[crd.GetName()]
	if locked && h.release() == l.self.release() && !noted {
		l.crds[crd.GetName()] = crdLock{holder: h}
	}
}

// UnlockCRDs is the first half of Release. It unlocks the CRDs, and no CRD can be locked afterwards.
func (l *Lock) UnlockCRDs(ctx context.Context) error {
	l.mu.Lock()
	l.released = true
	l.mu.Unlock()
	return l.unlockCRDs(ctx)
}

func (l *Lock) unlockCRDs(ctx context.Context) error {
	l.mu.Lock()
	crds := maps.Clone(l.crds)
	clear(l.crds)
	l.mu.Unlock()

	path := "/metadata/annotations/" + strings.ReplaceAll(meta.LockKey, "/", "~1")
	var group errgroup.Group
	group.SetLimit(parallelPatches)
	for name, crd := range crds {
		group.Go(func() error {
			patch := []map[string]string{{"op": "test", "path": path, "value": crd.holder.String()}, {"op": "remove", "path": path}}
			// A test that fails is reported as Invalid: this run no longer has the lock of the CRD.
			err := l.withExemption(ctx, func() error { return patchCRD(unguarded(ctx), l.cluster, name, types.JSONPatchType, patch) })
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err) {
				return fmt.Errorf("unlock CustomResourceDefinition %s: %w", name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func patchCRD(ctx context.Context, c *kube.Cluster, name string, kind types.PatchType, patch any) error {
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return kube.Retry(ctx, func() error {
		_, err := c.Metadata.Resource(meta.CRDs()).Patch(ctx, name, kind, data, metav1.PatchOptions{FieldManager: meta.ClaimManager})
		return err
	})
}
