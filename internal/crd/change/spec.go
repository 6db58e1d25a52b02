package change

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Create creates the CRD, and waits until the server serves it.
func (e Editor) Create(ctx context.Context, crd *meta.CRD) error {
	var created *meta.CRD
	err := send(ctx, e.SendWrite, func(ctx context.Context) (err error) {
		created, err = e.Cluster.CRDs.Create(ctx, crdschema.Storable(crd), metav1.CreateOptions{FieldManager: meta.Manager})
		return err
	})
	if err != nil {
		return err
	}
	return e.awaitServed(ctx, created)
}

// Change is Edit for a write of the spec, which returns what the server has answered. It waits until the server serves that.
func (e Editor) Change(ctx context.Context, write func(Live) (*meta.CRD, error)) error {
	var written *meta.CRD
	err := e.Edit(ctx, func(live Live) (err error) {
		written, err = write(live)
		return err
	})
	if err != nil {
		return err
	}
	if e.OnSpecWritten != nil {
		if err := e.OnSpecWritten(ctx, kube.Outline(written)); err != nil {
			return err
		}
	}
	if !meta.Established(written) {
		return nil // A CRD whose names conflict with another's is never served.
	}
	if e.AwaitNoticed != nil {
		if written, err = e.AwaitNoticed(ctx, written); err != nil {
			return err
		}
	}
	return e.awaitServed(ctx, written)
}

// Replace gives a CRD that was just read the spec of another, and the labels and annotations that live.CRD has by then.
// That lifts any write fence.
//
// The write is an update. An apply would not do: it cannot remove a conversion in which an injector owns a field.
func (e Editor) Replace(ctx context.Context, live Live, desired *meta.CRD) (written *meta.CRD, _ error) {
	next := *live.CRD
	next.Spec = crdschema.Storable(desired).Spec
	err := send(ctx, e.SendWrite, func(ctx context.Context) (err error) {
		written, err = e.Cluster.CRDs.Update(ctx, &next, metav1.UpdateOptions{FieldManager: meta.Manager})
		return err
	})
	return written, err
}

// SetSpec replaces the CRD's spec with that of the CRD which next returns, and waits until the server serves it.
// next is called again after a conflict. It may edit live.CRD and return it.
func (e Editor) SetSpec(ctx context.Context, next func(live Live) (*meta.CRD, error)) error {
	return e.Change(ctx, func(live Live) (*meta.CRD, error) {
		desired, err := next(live)
		if err != nil {
			return nil, err
		}
		return e.Replace(ctx, live, desired)
	})
}

// EditSpec is SetSpec for a change that is made in place, and that cannot be refused.
func (e Editor) EditSpec(ctx context.Context, edit func(*meta.CRD)) error {
	return e.SetSpec(ctx, func(live Live) (*meta.CRD, error) {
		edit(live.CRD)
		return live.CRD, nil
	})
}

func (e Editor) awaitServed(ctx context.Context, written *meta.CRD) error {
	if e.ServeTimeout > 0 {
		tooLate := fmt.Errorf("the server did not serve it within %s; see its conditions", e.ServeTimeout)
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, e.ServeTimeout, tooLate)
		defer cancel()
	}
	return e.Cluster.AwaitCRD(ctx, written)
}

// HasOneServer reports whether the cluster is known to have a single API server. Each of several takes up a changed
// CRD at its own time, so the answer of one says nothing of the others. Every API server keeps a Lease in kube-system.
func HasOneServer(ctx context.Context, c *kube.Cluster) bool {
	identities := metav1.ListOptions{LabelSelector: "apiserver.kubernetes.io/identity=kube-apiserver", Limit: 2}
	alone, _ := kube.Fetch(ctx, func() (bool, error) { // A user who may not list the Leases has to assume several servers.
		leases, err := c.Core.CoordinationV1().Leases(metav1.NamespaceSystem).List(ctx, identities)
		return err == nil && len(leases.Items) == 1, err
	})
	return alone
}
