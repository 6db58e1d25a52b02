package rollout

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/gate"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// closingTime bounds the gate's work after the last step, which is done even if the walk was interrupted.
const closingTime = time.Minute

func (w *walk) openGate() *gate.Gate {
	return gate.New(w.c, w.Destruction, w.Impact, gate.Options{
		Note: w.note, OnWrite: func() { w.touch(nil) }, RollingBack: w.MustFinish,
		Save: func(ctx context.Context, request backup.Request) (backup.Info, error) {
			request.Reason = "objects that the " + string(w.Operation) + " deletes or replaces"
			return w.saveBackup(ctx, request)
		},
	})
}

func (w *walk) closeGate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closingTime)
	defer cancel()
	return w.gate.Close(ctx)
}

// throughGate calls the gate, whose search or backup in a large cluster may take longer than the timeout.
func (st *step) throughGate(ctx context.Context, call func() error) error {
	return st.persist(ctx, nil, func() error {
		working, done := context.WithCancel(ctx)
		defer done()
		go st.keepAlive(working)
		err := call()
		if refusal, refused := errors.AsType[gate.Refusal](err); refused {
			return failure(refusal)
		}
		return err
	})
}

// sendDelete deletes the very object that the plan names, and no other of its name. The item is nil for one that is not the release's.
func (st *step) sendDelete(ctx context.Context, item *tracked, resource schema.GroupVersionResource, uid types.UID, propagation metav1.DeletionPropagation) error {
	return onConflict(ctx, func() error {
		clearance, err := st.cleared(ctx, uid, resource)
		if err != nil {
			return err
		}
		return st.deleteCleared(ctx, item, clearance, resource, propagation)
	})
}

// deleteAsRead deletes an object unless it has changed since it was read, which is a conflict.
func (st *step) deleteAsRead(ctx context.Context, item *tracked, resource schema.GroupVersionResource, live *unstructured.Unstructured, propagation metav1.DeletionPropagation) error {
	clearance, err := st.clearedAsRead(ctx, live)
	if err != nil {
		return err
	}
	return st.deleteCleared(ctx, item, clearance, resource, propagation)
}

func (st *step) cleared(ctx context.Context, uid types.UID, resource schema.GroupVersionResource) (clearance gate.Clearance, _ error) {
	err := st.throughGate(ctx, func() (err error) {
		clearance, err = st.gate.Clear(ctx, uid, resource)
		return err
	})
	return clearance, err
}

func (st *step) clearedAsRead(ctx context.Context, live *unstructured.Unstructured) (clearance gate.Clearance, _ error) {
	err := st.throughGate(ctx, func() (err error) {
		clearance, err = st.gate.ClearAsRead(ctx, live)
		return err
	})
	return clearance, err
}

func (st *step) deleteCleared(ctx context.Context, item *tracked, clearance gate.Clearance, resource schema.GroupVersionResource, propagation metav1.DeletionPropagation) error {
	return st.write(ctx, item, func(ctx context.Context) error {
		err := clearance.Delete(ctx, resource, propagation)
		if kube.Unserved(err) && !st.kindIsGone(ctx, resource) {
			return err
		}
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
}

func (st *step) kindIsGone(ctx context.Context, resource schema.GroupVersionResource) bool {
	crd, err := st.c.CRD(ctx, resource.GroupResource().String())
	if err != nil {
		return apierrors.IsNotFound(err)
	}
	return crd.DeletionTimestamp != nil
}

// applyOver applies body to the object with this UID, which was last seen as known, if it could be read.
// Where that replaces someone's value, or makes a StatefulSet delete its claims, it passes the gate.
func (st *step) applyOver(ctx context.Context, item *tracked, body, known *unstructured.Unstructured, uid types.UID) error {
	mayDeleteClaims := impact.DeletesClaimsWhenScaled(body) || impact.DeletesClaimsWhenScaled(known)
	if !meta.HoldsValues(item.Ref) && !mayDeleteClaims && !st.gate.Knows(uid) {
		return st.send(ctx, item, body, uid, "")
	}
	// Unless it is forced, the server itself refuses to replace what another has written since the plan, and a change of
	// status is no conflict. A Secret has no status, and a write to its stringData would not show as a conflict.
	if known != nil && !meta.IsSecret(item.Ref) && !st.gate.Knows(uid) && !fields.Contests(body, known) {
		if err := st.sendAs(ctx, item, body, uid, "", kube.Write{Unforced: true}); !apierrors.IsConflict(err) {
			return err
		}
		known = nil
	}
	return onConflict(ctx, func() (err error) {
		live := known
		known = nil
		if live == nil {
			live, err = st.get(ctx, item)
		}
		switch {
		case err != nil:
			return err
		case live == nil || live.GetUID() != uid:
			return errReplaced
		}
		return st.overwrite(ctx, item, body, live)
	})
}

// errReplaced means that an object has been deleted since the plan, and perhaps created again.
var errReplaced = errors.New("it was deleted while this run was under way")

func (st *step) overwrite(ctx context.Context, item *tracked, body, live *unstructured.Unstructured) error {
	target, scalesDown := item.ScaleDown(body, live)
	if !scalesDown {
		target = impact.Target{Object: impact.ObjectOf(item.Kind, live), Action: impact.Overwrite, Backup: impact.Never}
	}
	if item.Overwrites(body, live) {
		target.Backup = impact.Always
	}
	st.gate.Admit(target)
	clearance, err := st.clearedAsRead(ctx, live)
	if err != nil {
		return err
	}
	return clearance.Write(func(uid types.UID, resourceVersion string) error {
		return st.send(ctx, item, body, uid, resourceVersion)
	})
}
