package migrate

import (
	"context"
	"fmt"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/crd/change"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
)

// Each API server takes up a changed CRD on its own, and until then stores objects in
// the old version. A client cannot choose which server answers, so a migration looks for two signs of
// a server that lags: outdated answers from discovery, and objects that other clients have stored in the old version.

const (
	servingTimeout = 2 * time.Minute
	// All API servers are taken to have caught up once this many answers from discovery in a row
	// show the current CRD. At one request in each discoveryInterval, that takes five seconds.
	agreeingAnswers   = 20
	discoveryInterval = 250 * time.Millisecond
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
	go func() { alone <- m.retiring != nil || change.HasOneServer(limited, m.cluster) }()
	if err := m.cluster.AwaitStorage(limited, m.crd); err != nil {
		return nil, err
	}
	m.severalServers = !<-alone
	settled := make(chan error, 1)
	go func() {
		_, err := m.awaitAgreement(ctx)
		settled <- err
	}()
	return settled, nil
}

// awaitAgreement waits until discovery keeps showing the current CRD. It reports whether a server that lags has answered meanwhile.
func (m *migration) awaitAgreement(ctx context.Context) (lagged bool, _ error) {
	if !m.severalServers {
		return false, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, servingTimeout, m.errLagging())
	defer cancel()
	if err := kube.Sleep(ctx, discoveryInterval); err != nil {
		return false, err
	}
	agreeing := 0
	err := kube.Backoff{First: discoveryInterval, NoJitter: true}.Poll(ctx, func() (bool, error) {
		inForce, err := m.cluster.InForce(ctx, m.crd)
		if err != nil && ctx.Err() == nil {
			return false, err
		}
		if inForce {
			agreeing++
		} else {
			lagged, agreeing = true, 0
		}
		return agreeing == agreeingAnswers, nil
	})
	return lagged, err
}

// touch writes an object with no change, and reports whether it was stored in another
// version: only then does such a write make a new resourceVersion. It returns the latest
// state that it has seen of the object, or nil if the object has been deleted.
//
// This is a probe and not a write that has to succeed, so it gives up on a busy object after a few conflicts, with no pause.
func (m *migration) touch(ctx context.Context, obj *unstructured.Unstructured) (_ *unstructured.Unstructured, outdated bool, err error) {
	const tries = 5
	for try := 0; try < tries && obj != nil; try++ {
		unchanged := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, obj.GetResourceVersion())
		written, err := m.writer.Patch(ctx, obj, writer.Patch{Type: types.MergePatchType, Data: unchanged})
		switch {
		case kube.Inadmissible(err), writer.IsLoss(err):
			return obj, false, nil // The rewrite that follows reports the refusal.
		case !apierrors.IsConflict(err):
			stored := written != nil && written.GetResourceVersion() != obj.GetResourceVersion()
			return written, stored && sameContent(obj, written), err
		}
		obj, err = m.get(ctx, obj)
		if err != nil {
			return nil, false, err
		}
	}
	return obj, false, nil
}

// sameContent reports whether a write has changed only the resourceVersion. It has not if a mutating webhook stamps each write.
func sameContent(before, after *unstructured.Unstructured) bool {
	after = fields.ShallowCopy(after)
	after.SetResourceVersion(before.GetResourceVersion())
	return reflect.DeepEqual(before.Object, after.Object)
}
