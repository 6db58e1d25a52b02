package rollout

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/gate"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/plan"
)

// closeTimeout bounds the gate's work after the last step, which is done even if the walk was interrupted.
const closeTimeout = time.Minute

func (w *walk) openGate() *gate.Gate {
	return gate.New(w.cluster, w.Destruction, w.Impact, gate.Options{
		Note:        w.note,
		OnWrite:     func() { w.markWritten(nil) },
		RollingBack: w.MustFinish,
		Save: func(ctx context.Context, request backup.Request) (plan.BackupInfo, error) {
			request.Reason = "objects that the " + string(w.Operation) + " removes or replaces"
			return w.saveBackup(ctx, request)
		},
	})
}

func (w *walk) closeGate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	return w.gate.Close(ctx)
}

// callGate calls the gate with retries. In a large cluster, its search or backup may take longer than the timeout.
func (st *step) callGate(ctx context.Context, call func() error) error {
	return st.retryThroughLag(ctx, kube.NotServed, func() error {
		resume := st.suspendTimeout(ctx)
		defer resume()
		err := call()
		if refusal, refused := errors.AsType[gate.Refusal](err); refused {
			return failure(refusal)
		}
		return err
	})
}

// clear asks the gate for the clearance to destroy an object as it is now.
func (st *step) clear(ctx context.Context, uid types.UID, resource schema.GroupVersionResource) (clearance gate.Clearance, _ error) {
	err := st.callGate(ctx, func() (err error) {
		clearance, err = st.gate.Clear(ctx, uid, resource)
		return err
	})
	return clearance, err
}

// clearAsRead asks the gate for the clearance to destroy an object as the step has read it.
func (st *step) clearAsRead(ctx context.Context, live *unstructured.Unstructured) (clearance gate.Clearance, _ error) {
	err := st.callGate(ctx, func() (err error) {
		clearance, err = st.gate.ClearAsRead(ctx, live)
		return err
	})
	return clearance, err
}

// deleteByUID deletes the very object that the plan names, and no other of its name. The item is nil for an object that
// the release does not manage. A busy controller cannot use up the tries, for the reason that applyOver gives.
func (st *step) deleteByUID(
	ctx context.Context, item *tracked, resource schema.GroupVersionResource, uid types.UID, propagation metav1.DeletionPropagation,
) error {
	return kube.RetryOnConflict(ctx, func() error {
		clearance, err := st.clear(ctx, uid, resource)
		if err != nil {
			return err
		}
		return st.sendDelete(ctx, item, clearance, resource, propagation)
	})
}

// deleteAsRead deletes an object. It fails with a conflict if the object has changed since it was read.
func (st *step) deleteAsRead(ctx context.Context, item *tracked, live *unstructured.Unstructured) error {
	clearance, err := st.clearAsRead(ctx, live)
	if err != nil {
		return err
	}
	return st.sendDelete(ctx, item, clearance, item.Resource(), metav1.DeletePropagationBackground)
}

// sendDelete uses a clearance. An object that has gone already is no error.
func (st *step) sendDelete(
	ctx context.Context, item *tracked, clearance gate.Clearance, resource schema.GroupVersionResource, propagation metav1.DeletionPropagation,
) error {
	return st.write(ctx, item, func(ctx context.Context) error {
		return served.IgnoreGone(ctx, st.cluster, resource, clearance.Delete(ctx, resource, propagation))
	})
}
