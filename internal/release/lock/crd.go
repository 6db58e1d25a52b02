package lock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/record"
)

// Annotation on a CRD names the run that is changing it, as
// "namespace/lease/holder". It counts only while that run holds that Lease.
const Annotation = "dunnage.dev/held-by"

const claimManager = "dunnage-claim"

// HoldCRD keeps other runs off a CRD until Release. Holding one twice is fine.
// For a CRD that does not exist, apierrors.IsNotFound holds for the error.
//
// A run that needs several takes them in the order of their names; otherwise
// two runs can wait for each other until the timeout.
func (l *Lock) HoldCRD(ctx context.Context, crdName string, opts Options) error {
	w := newWaiter("CustomResourceDefinition "+crdName, opts)
	for {
		crd, err := awaitFree(ctx, l.cluster, crdName, l, w)
		if err != nil {
			return err
		}
		// Noted before the write, whose response may get lost.
		if err := l.noteCRD(crdName); err != nil {
			return fmt.Errorf("hold %s: %w", w.subject, err)
		}
		if crd.Annotations[Annotation] == l.self.String() {
			return nil
		}
		err = patchCRD(ctx, l.cluster, crdName, types.MergePatchType, map[string]any{"metadata": map[string]any{
			"resourceVersion": crd.ResourceVersion,
			"annotations":     map[string]string{Annotation: l.self.String()},
		}})
		if err == nil {
			return nil
		}
		if !apierrors.IsConflict(err) {
			return fmt.Errorf("hold %s: %w", w.subject, err)
		}
	}
}

// WithCRD holds a CRD while fn runs, for work that belongs to no release. The
// Lease is in the namespace, which must exist. The context that fn gets is guarded: see Guard.
func WithCRD(ctx context.Context, c *kube.Cluster, namespace, crdName string, opts Options, fn func(context.Context) error) error {
	// The same name each time, so that the next run takes over what a killed one left.
	name := fmt.Sprintf("%s%.16s", crdPrefix, record.Sum([]byte(crdName)))
	ctx, stop := Guard(ctx)
	defer stop()
	l, err := acquire(ctx, c, namespace, name, newWaiter("CustomResourceDefinition "+crdName, opts), opts)
	if err != nil {
		return err
	}
	if err = l.HoldCRD(ctx, crdName, opts); err == nil {
		err = fn(ctx)
	}
	if err != nil && errors.Is(context.Cause(ctx), ErrLost) {
		err = ErrLost
	}
	// The work is what counts: a lock that stays behind expires.
	_ = l.Release(ctx)
	return err
}

// AwaitCRD returns once no live run but own, which may be nil, holds the CRD.
// It writes nothing. If it waited, what was read of the CRD before may be stale.
func AwaitCRD(ctx context.Context, c *kube.Cluster, crdName string, own *Lock, opts Options) (waited bool, err error) {
	w := newWaiter("CustomResourceDefinition "+crdName, opts)
	if _, err = awaitFree(ctx, c, crdName, own, w); apierrors.IsNotFound(err) {
		err = nil
	}
	return w.waited(), err
}

// awaitFree returns the CRD's metadata from a moment when no other live run held it.
func awaitFree(ctx context.Context, c *kube.Cluster, name string, own *Lock, w *waiter) (*metav1.PartialObjectMetadata, error) {
	for {
		var crd *metav1.PartialObjectMetadata
		err := kube.Retry(ctx, func() (err error) {
			crd, err = crds(c).Get(ctx, name, metav1.GetOptions{})
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", w.subject, err)
		}
		h, held := parseHolder(crd.Annotations[Annotation])
		if !held || own.ignores(h) {
			return crd, nil
		}
		lease, err := readLease(ctx, c, h)
		switch {
		case apierrors.IsForbidden(err):
			// All that can be seen of this holder is whether it lets go.
			if w.overdue() {
				return nil, fmt.Errorf("%s is %w, %s, and telling whether that is alive takes the right to get Leases in namespace %s",
					w.subject, ErrHeld, h.run(), h.namespace)
			}
		case err != nil:
			return nil, fmt.Errorf("find out who holds %s: %w", w.subject, err)
		case lease == nil || identityOf(lease) != h.identity || w.expired(lease):
			own.noteDead(h)
			return crd, nil
		}
		if err := w.pause(ctx, h); err != nil {
			return nil, err
		}
	}
}

// ignores reports whether a holder is this run, or one that it has found dead:
// a killed run that held many CRDs is waited for once.
func (l *Lock) ignores(h holder) bool {
	if l == nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return h == l.self || l.dead[h]
}

func (l *Lock) noteDead(h holder) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dead[h] = true
}

func (l *Lock) noteCRD(name string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.released || l.guard.Check() != nil {
		return ErrLost
	}
	l.crds[name] = l.self.String()
	return nil
}

// Inherit has Release also free a CRD that an earlier holder of this Lease has left held.
func (l *Lock) Inherit(crd metav1.Object) {
	h, held := parseHolder(crd.GetAnnotations()[Annotation])
	l.mu.Lock()
	defer l.mu.Unlock()
	if held && h.release() == l.self.release() && l.crds[crd.GetName()] == "" {
		l.crds[crd.GetName()] = h.String()
	}
}

// FreeCRDs is the first half of Release. No CRD can be held afterwards.
func (l *Lock) FreeCRDs(ctx context.Context) error {
	l.mu.Lock()
	l.released = true
	holders := maps.Clone(l.crds)
	clear(l.crds)
	l.mu.Unlock()

	path := "/metadata/annotations/" + strings.ReplaceAll(Annotation, "/", "~1")
	var group errgroup.Group
	group.SetLimit(8)
	for name, holder := range holders {
		group.Go(func() error {
			patch := []map[string]string{{"op": "test", "path": path, "value": holder}, {"op": "remove", "path": path}}
			// A test that fails is reported as Invalid: the CRD is not ours any more.
			err := patchCRD(unguarded(ctx), l.cluster, name, types.JSONPatchType, patch)
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err) {
				return fmt.Errorf("free CustomResourceDefinition %s: %w", name, err)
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
		_, err := crds(c).Patch(ctx, name, kind, data, metav1.PatchOptions{FieldManager: claimManager})
		return err
	})
}

func crds(c *kube.Cluster) metadata.ResourceInterface {
	return c.Metadata.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
}
