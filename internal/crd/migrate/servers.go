package migrate

import (
	"context"
	"fmt"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
)

// Each API server takes up a changed CRD on its own, and until then stores objects in
// the old version. None can be asked by name, so a migration looks for the two signs of
// one that lags: its answers to discovery, and what others write through it.

const (
	servingTimeout = 2 * time.Minute
	// A quiet is so many looks at discovery in a row, five seconds' worth, that all show the CRD in force.
	quietLooks = 20
	lookEvery  = 250 * time.Millisecond
)

func (m *migration) errLagging() error {
	return fmt.Errorf("an API server did not take up CRD %s within %s", m.crd.Name, servingTimeout)
}

// awaitStorage waits until one server writes the storage version. The channel
// delivers once the cluster's other servers seem to do so too.
func (m *migration) awaitStorage(ctx context.Context) (<-chan error, error) {
	limited, cancel := context.WithTimeoutCause(ctx, servingTimeout, m.errLagging())
	defer cancel()
	alone := make(chan bool, 1)
	go func() { alone <- m.retiring != nil || m.oneServer(limited) }()
	if err := m.cluster.AwaitCRD(limited, m.crd); err != nil {
		return nil, err
	}
	m.several = !<-alone
	settled := make(chan error, 1)
	go func() {
		_, err := m.awaitQuiet(ctx)
		settled <- err
	}()
	return settled, nil
}

// oneServer reports whether there is known to be one API server. Each keeps a Lease.
func (m *migration) oneServer(ctx context.Context) bool {
	alone, _ := kube.Fetch(ctx, func() (bool, error) {
		servers, err := m.cluster.Core.CoordinationV1().Leases(metav1.NamespaceSystem).
			List(ctx, metav1.ListOptions{LabelSelector: "apiserver.kubernetes.io/identity=kube-apiserver", Limit: 2})
		return err == nil && len(servers.Items) == 1, err
	})
	return alone
}

// awaitQuiet reports whether a server that lags has answered meanwhile.
func (m *migration) awaitQuiet(ctx context.Context) (lagged bool, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, servingTimeout, m.errLagging())
	defer cancel()
	for looks := 0; m.several && looks < quietLooks; looks++ {
		if err := kube.Sleep(ctx, lookEvery); err != nil {
			return lagged, err
		}
		inForce, err := m.cluster.InForce(ctx, m.crd)
		if err != nil && ctx.Err() == nil {
			return lagged, err
		}
		if !inForce {
			lagged, looks = true, -1
		}
	}
	return lagged, nil
}

// touch writes an object with no change, and reports whether it was stored in another
// version: only then does such a write make a new resourceVersion. The object
// that it returns is the latest that it has seen, and is nil if that has been deleted.
func (m *migration) touch(ctx context.Context, obj *unstructured.Unstructured) (_ *unstructured.Unstructured, outdated bool, err error) {
	const tries = 5
	for try := 0; try < tries && obj != nil; try++ {
		unchanged := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, obj.GetResourceVersion())
		written, err := m.writer.Patch(ctx, obj, writer.Patch{Type: types.MergePatchType, Data: unchanged})
		switch {
		case kube.Inadmissible(err), writer.IsLoss(err):
			return obj, false, nil // The rewrite that follows tells of it.
		case !apierrors.IsConflict(err):
			return written, written != nil && written.GetResourceVersion() != obj.GetResourceVersion() && sameContent(obj, written), err
		}
		if obj, err = m.get(ctx, obj); err != nil {
			return nil, false, err
		}
	}
	return obj, false, nil
}

// sameContent is false where admission has changed the object, as one that stamps each write does.
func sameContent(before, after *unstructured.Unstructured) bool {
	after = fields.Shallow(after)
	after.SetResourceVersion(before.GetResourceVersion())
	return reflect.DeepEqual(before.Object, after.Object)
}
