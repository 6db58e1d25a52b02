package reconciler

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	v1 "dunnage.dev/dunnage/api/v1"
)

const (
	statusTimeout = 15 * time.Second
	// maxEventNote is in characters, of up to four bytes each. The API server accepts an Event's note of up to 1 KiB.
	maxEventNote = 250
	// maxMessage limits a status's message, in characters.
	maxMessage = 2000
)

// publicMessage redacts and then truncates a message, so that it can be stored where others read it.
func (r *reconciliation) publicMessage(message string) string {
	return fmt.Sprintf("%.*s", maxMessage, r.secrets.Text(message))
}

// writeStatus patches the object's status and emits an Event, unless the object has this status already.
func (r *reconciliation) writeStatus(ctx context.Context, status Status, remarks ...string) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status.Findings = r.secrets.Findings(status.Findings)
	status.Failure, status.Outside = r.spec.Failure, r.spec.Outside
	if r.recordRead {
		status.Record = &Record{Revision: r.record.Next() - 1, Installed: r.record.Installed()}
	}
	if status.Reason != r.lastStatus.Reason && r.lifetime.Err() == nil {
		r.metrics.setReady(r.key, status.Reason)
	}
	r.lastStatus = status
	r.lastStatus.Message = r.publicMessage(status.Message)
	status.Message = r.publicMessage(strings.Join(append([]string{status.Message}, remarks...), ". Also, "))

	updated := copyOf(r.object)
	r.adapter.SetStatus(updated, status)
	if equality.Semantic.DeepEqual(updated, r.object) {
		return nil
	}
	if err := r.patchStatus(ctx, updated); err != nil {
		return client.IgnoreNotFound(err)
	}
	if status.Reason != v1.ReasonProgressing && status.Reason != v1.ReasonDeleting {
		r.emitEvent(ctx, status.Reason, status.Message)
	}
	return nil
}

// patchStatus sends the annotations and the status of updated, and makes the result the reconciliation's object.
func (r *reconciliation) patchStatus(ctx context.Context, updated client.Object) error {
	if !maps.Equal(updated.GetAnnotations(), r.object.GetAnnotations()) {
		annotated := copyOf(r.object)
		annotated.SetAnnotations(updated.GetAnnotations())
		if err := r.manager.GetClient().Patch(ctx, annotated, client.MergeFrom(r.object)); err != nil {
			return err
		}
	}
	response := copyOf(updated)
	if err := r.manager.GetClient().Status().Patch(ctx, response, client.MergeFrom(r.object)); err != nil {
		return err
	}
	// The response may have a newer spec. This reconciliation must not report that generation as observed.
	r.object = updated
	if specVersion(response) == specVersion(updated) {
		r.object = response
	}
	return nil
}

func (r *reconciliation) emitEvent(ctx context.Context, reason, message string) {
	eventType := corev1.EventTypeWarning
	switch reason {
	case v1.ReasonSucceeded, v1.ReasonSuspended, v1.ReasonDependencyNotReady:
		eventType = corev1.EventTypeNormal
	}
	r.events.Eventf(r.object, nil, eventType, reason, "Reconcile", "%.*s", maxEventNote, message)
	log.FromContext(ctx).Info(reason, "message", message)
}

func copyOf(object client.Object) client.Object { return object.DeepCopyObject().(client.Object) }

func hasFinalizer(object client.Object) bool {
	return controllerutil.ContainsFinalizer(object, v1.Finalizer)
}

// setFinalizer adds or removes the finalizer. It fails with a conflict if the object has changed since it was read.
func (r *reconciliation) setFinalizer(ctx context.Context, present bool) error {
	change := controllerutil.RemoveFinalizer
	if present {
		change = controllerutil.AddFinalizer
	}
	updated := copyOf(r.object)
	if !change(updated, v1.Finalizer) {
		return nil
	}
	patch := client.MergeFromWithOptions(r.object, client.MergeFromWithOptimisticLock{})
	if err := r.manager.GetClient().Patch(ctx, updated, patch); err != nil {
		return err
	}
	r.object = updated
	return nil
}
