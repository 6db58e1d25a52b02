package writer

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
)

// ManagedFields returns managedFields as they must be sent. The server takes an empty list for "no change", and [{}] for "none".
func ManagedFields(entries []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	if len(entries) == 0 {
		return []metav1.ManagedFieldsEntry{{}}
	}
	return entries
}

// TryMetadata finds out whether EditMetadata would pass, and writes nothing.
func (w *Writer) TryMetadata(ctx context.Context, live metav1.Object, change kube.MetadataPatch) error {
	patch, err := guarded(live, change)
	if err != nil {
		return err
	}
	version, err := w.safeVersion(ctx, live)
	if err != nil {
		return err
	}
	return w.try(ctx, live, version, patch)
}

// try makes a dry run. A mutating webhook that decodes a custom resource into an outdated Go type drops fields too.
func (w *Writer) try(ctx context.Context, live metav1.Object, version string, patch Patch) error {
	after, err := w.send(ctx, live, version, patch, true)
	if after == nil || !w.custom {
		return err
	}
	before, err := w.view(ctx, live, version)
	if before == nil || before.GetResourceVersion() != live.GetResourceVersion() {
		return err // The write itself will meet a conflict.
	}
	if removed := w.schemas.Removed(before, after); !w.Tolerance.allows(removed) {
		return &LossError{Fields: removed, Reason: "as a dry run of it shows"}
	}
	return nil
}

// EditMetadata changes an object's owner references or finalizers, and gives the changed fields back to their field
// managers. It fails with a conflict if the object has changed since it was read, and can then be called again.
// It returns the object as written, or nil if it has been deleted.
func (w *Writer) EditMetadata(ctx context.Context, live metav1.Object, change kube.MetadataPatch) (metav1.Object, error) {
	patch, err := guarded(live, change)
	if err != nil {
		return nil, err
	}
	version, err := w.safeVersion(ctx, live)
	if err == nil && w.custom && w.Tolerance != LoseAnything {
		err = w.try(ctx, live, version, patch)
	}
	if err != nil {
		return nil, err
	}
	if !w.manages(live) {
		w.managers.Store(live.GetUID(), live.GetManagedFields())
	}
	written, err := w.send(ctx, live, version, patch, false)
	if written == nil {
		return nil, err
	}
	return w.RestoreFieldManagers(ctx, written)
}

// RestoreFieldManagers takes the Writer's own entry out of an object's managedFields, if there is one. It leaves each owner reference
// with the field manager that had it; otherwise a controller that applies its objects could never take one off.
func (w *Writer) RestoreFieldManagers(ctx context.Context, live metav1.Object) (metav1.Object, error) {
	if w.manages(live) {
		remembered, _ := w.managers.Load(live.GetUID())
		before, _ := remembered.([]metav1.ManagedFieldsEntry)
		entries := ManagedFields(fields.RestoreReferenceManagers(live.GetManagedFields(), w.Manager, before))
		patch, err := guarded(live, kube.MetadataPatch{ManagedFields: &entries})
		if err != nil {
			return nil, err
		}
		written, err := w.Patch(ctx, live, patch)
		if written == nil {
			return nil, err
		}
		live = written
	}
	w.managers.Delete(live.GetUID())
	return live, nil
}

func (w *Writer) manages(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == w.Manager })
}

// guarded returns a patch that the server refuses if the object has changed since it was read.
func guarded(read metav1.Object, change kube.MetadataPatch) (Patch, error) {
	return MetadataPatch(change, metav1.Preconditions{ResourceVersion: new(read.GetResourceVersion())})
}

// MetadataPatch returns a change to metadata as a Patch, which the server refuses unless the preconditions are met.
func MetadataPatch(change kube.MetadataPatch, preconditions metav1.Preconditions) (Patch, error) {
	type metadata struct {
		kube.MetadataPatch
		metav1.Preconditions
	}
	data, err := json.Marshal(map[string]metadata{"metadata": {change, preconditions}})
	return Patch{Type: types.MergePatchType, Data: data}, err
}
