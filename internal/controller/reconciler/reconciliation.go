package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/controller/fairshare"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/record"
)

const (
	defaultInterval = 10 * time.Minute
	// The delay before a transient problem is retried grows from minRetry to maxRetry.
	minRetry, maxRetry = time.Second, 5 * time.Minute
)

// reconciliation is one attempt to make a release match its object.
type reconciliation struct {
	*worker
	triggers triggers
	object   client.Object
	// ref refers to object. The release's record stores it, to name the release's controller.
	ref  *corev1.ObjectReference
	spec Spec
	clients

	lane *fairshare.Slots
	// releaseSlot frees this reconciliation's slot in the lane. It may be called more than once.
	releaseSlot func()
	// memory is reserved for the bundle.
	memory *fairshare.Reservation

	// stored reads the release's record, and changes which controller the record names.
	stored *engine.Release
	// record is nil if the release has none. It is valid only if recordRead is set.
	record     *record.Record
	recordRead bool
	// ranDesired is set once a run of the desired bundle has got past planning.
	ranDesired bool
}

// outcome is the result of a reconciliation: the status to write, and when to reconcile again.
type outcome struct {
	Status
	// remarks are lesser problems, which are appended to the status's message.
	remarks []string
	// requeueAt is when the sources are read again. Zero means never.
	requeueAt time.Time
	// transient is set for a problem that may go away without any watch noticing, such as a missing permission.
	// It is retried with a back-off, earlier than requeueAt.
	transient bool
	// preconditionFailed is set when Spec.Precondition stopped the work.
	preconditionFailed bool
}

func (r *reconciliation) run(ctx context.Context) {
	defer func() {
		// A panic in a library that reads one tenant's source must not take down the other tenants' releases.
		if cause := recover(); cause != nil {
			log.FromContext(ctx).Error(fmt.Errorf("%v", cause), "panic", "stack", string(debug.Stack()))
			r.finish(ctx, r.transientError(v1.ReasonError, fmt.Errorf("internal error: %v", cause)))
		}
	}()
	if err := r.readObject(ctx); err != nil {
		r.logAndRetry(ctx, err)
		return
	}
	if r.object == nil {
		r.watches.stopAll()
		r.requeueAt = time.Time{}
		return
	}
	ctx = engine.WithSecrets(ctx, func() *redact.Redactor { return r.secrets })
	if out, report := r.reconcile(engine.OnBehalfOf(ctx, r.ref)); report {
		r.finish(ctx, out)
	}
}

// readObject reads from the API server, because the cache may lack the status that the last reconciliation wrote.
// It leaves r.object nil if there is nothing to do.
func (r *reconciliation) readObject(ctx context.Context) error {
	object := r.newObject()
	if err := r.manager.GetAPIReader().Get(ctx, r.key.NamespacedName, object); err != nil {
		return client.IgnoreNotFound(err)
	}
	finalized := object.GetDeletionTimestamp() != nil && !hasFinalizer(object)
	if object.GetUID() != r.uid || finalized {
		return nil
	}
	if !r.handles(object) {
		// This is an error so that it is retried: the object may move back before the cache has seen it leave.
		return errors.New("the object has moved to another controller")
	}
	r.object, r.spec = object, r.adapter.SpecOf(object)
	r.ref = &corev1.ObjectReference{
		APIVersion: r.gvk.GroupVersion().String(), Kind: r.gvk.Kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: r.uid,
	}
	r.worker.mu.Lock()
	changed := r.readVersion != specVersion(object)
	r.readVersion = specVersion(object)
	r.worker.mu.Unlock()
	if changed {
		r.watches.stopAll() // The new spec may name another ServiceAccount.
		r.watches.objects.Forget()
		r.carried = carried{}
		r.triggers |= timerFired
	}
	return nil
}

// reconcile syncs or removes the release. report is false if no status is to be written,
// because the reconciliation was interrupted or the object is gone.
func (r *reconciliation) reconcile(ctx context.Context) (out outcome, report bool) {
	deleting := r.object.GetDeletionTimestamp() != nil
	if r.spec.Suspended && !deleting {
		out.Reason, out.Message = v1.ReasonSuspended, "nothing is changed or repaired while the release is suspended"
		return out, true
	}
	r.lane = r.chooseLane()
	if r.reserveMemory(ctx) != nil {
		return out, false
	}
	defer r.memory.Close()
	err := r.acquireSlot(ctx)
	defer func() { r.releaseSlot() }() // A later acquireSlot replaces the function.
	if err != nil {
		return out, false
	}
	r.clients, err = r.identities.clientsFor(r.spec)
	if err != nil {
		return r.transientError(v1.ReasonError, err), true
	}
	r.stored = engine.Open(r.cluster, r.spec.Release)
	r.restoreSecrets(ctx)
	if deleting {
		return r.remove(ctx)
	}
	// The record is read before the finalizer is added. An object whose ServiceAccount
	// has never had any permission thus gets no finalizer, and can simply be deleted.
	if err := r.readRecord(ctx); err != nil {
		return r.transientError(v1.ReasonError, err), ctx.Err() == nil
	}
	if err := r.setFinalizer(ctx, true); err != nil {
		r.logAndRetry(ctx, err)
		return out, false
	}
	out = r.sync(ctx)
	// A rollback is reported even after an interruption. Otherwise the next leader would repeat the upgrade with no back-off.
	rolledBack := r.ranDesired && out.Reason == v1.ReasonWentBack
	return out, ctx.Err() == nil || rolledBack
}

// readRecord reads the release's record. For a damaged record it keeps what could be read, and the next run repairs the rest.
func (r *reconciliation) readRecord(ctx context.Context) (err error) {
	r.record, err = r.stored.ReadRecord(ctx)
	r.recordRead = err == nil
	r.trackRecordedObjects()
	return err
}

// controlsRelease reports whether the record names this very object as the release's controller.
func (r *reconciliation) controlsRelease() bool {
	return r.record != nil && r.record.Controller != nil && r.record.Controller.UID == r.uid
}

// nextInterval returns the time of the next periodic reconciliation.
func (r *reconciliation) nextInterval() time.Time {
	return time.Now().Add(wait.Jitter(cmp.Or(r.spec.Interval, defaultInterval), 0.1))
}

// transientError returns the outcome for an error that is shown in the status and retried soon.
func (r *reconciliation) transientError(reason string, err error) outcome {
	return outcome{Status: Status{Reason: reason, Message: err.Error()}, requeueAt: r.nextInterval(), transient: true}
}

// finish writes the status, and schedules the next reconciliation.
func (r *reconciliation) finish(ctx context.Context, out outcome) {
	r.requeueAt, r.awaitsPrecondition = out.requeueAt, out.preconditionFailed
	err := r.writeStatus(context.WithoutCancel(ctx), out.Status, out.remarks...)
	switch {
	case err != nil:
		r.logAndRetry(ctx, err)
	case out.transient:
		r.retrySoon()
	default:
		r.retries = 0
	}
}

// logAndRetry handles an error in a request that the controller made as itself. Such an error is logged, and not shown to a tenant.
func (r *reconciliation) logAndRetry(ctx context.Context, err error) {
	if ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Reconciliation failed, and will be retried")
	}
	r.retrySoon()
}

// retrySoon schedules a retry, unless a reconciliation is scheduled before it anyway.
func (r *reconciliation) retrySoon() {
	soon := time.Now().Add(kube.Backoff{First: minRetry, Max: maxRetry}.Delay(r.retries))
	r.retries++
	if r.requeueAt.IsZero() || r.requeueAt.After(soon) || r.requeueAt.Before(time.Now()) {
		r.requeueAt = soon
	}
}
