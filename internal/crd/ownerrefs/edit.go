package ownerrefs

import (
	"context"
	"errors"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// manager is the field manager of the first of an object's two writes. The second write removes that entry from managedFields again.
const manager = "dunnage-repoint"

// errNoVersion is the refusal to move a reference to a kind that will serve no version.
var errNoVersion = errors.New("no version stays served for it to name")

// Change returns the owner references that an object should have. It is given a copy, which it may change.
type Change func([]metav1.OwnerReference) []metav1.OwnerReference

// Without returns the Change that takes off the references to some owners.
func Without(isOwner func(types.UID) bool) Change {
	return func(refs []metav1.OwnerReference) []metav1.OwnerReference {
		return slices.DeleteFunc(refs, func(ref metav1.OwnerReference) bool { return isOwner(ref.UID) })
	}
}

// Refusal reports whether an error is about one object, and trying again would not help.
func Refusal(err error) bool {
	return kube.Inadmissible(err) || kube.ForbiddenByRBAC(err) || writer.IsLoss(err) || errors.Is(err, errNoVersion)
}

// Edit changes the owner references of one object, and tries again after a conflict. It does nothing if the object is gone,
// has another UID, or has those references already. A write that would drop a field is refused with a writer.LossError.
func Edit(ctx context.Context, c *kube.Cluster, kind catalog.Kind, namespace, name string, uid types.UID, change Change) error {
	e := NewEditor(c, nil)
	return e.withLive(ctx, kind, &metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uid}, func(live metav1.Object) error {
		return e.Edit(ctx, kind, live, change)
	})
}

// DryRun finds out whether Edit would pass, and writes nothing.
func DryRun(ctx context.Context, c *kube.Cluster, kind catalog.Kind, namespace, name string, uid types.UID, change Change) error {
	e := NewEditor(c, nil)
	return e.withLive(ctx, kind, &metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uid}, func(live metav1.Object) error {
		return e.DryRun(ctx, kind, live, change)
	})
}

// withLive calls do with an object as it is now, and again after each conflict.
func (e Editor) withLive(ctx context.Context, kind catalog.Kind, object metav1.Object, do func(live metav1.Object) error) error {
	w, err := e.writers.For(ctx, kind)
	if err != nil {
		return err
	}
	return kube.RetryOnConflict(ctx, func() error {
		live, err := w.Get(ctx, object, w.BestVersion())
		if live == nil || live.GetUID() != object.GetUID() {
			return err
		}
		return do(live)
	})
}

// Editor changes the owner references and finalizers of objects that the caller has read. Each of its writes fails
// with a conflict if the object has changed since. It reads each CRD once, and is safe for concurrent use.
type Editor struct{ writers *writer.Pool }

// NewEditor returns an Editor. With no tolerance, no object may lose a field.
func NewEditor(c *kube.Cluster, tolerance func(catalog.Kind) writer.Tolerance) Editor {
	return Editor{&writer.Pool{Cluster: c, Options: func(kind catalog.Kind) writer.Options {
		options := writer.Options{Manager: manager}
		if tolerance != nil {
			options.Tolerance = tolerance(kind)
		}
		return options
	}}}
}

// Edit changes an object's owner references. With nothing to change, it finishes a write that was cut off half way.
func (e Editor) Edit(ctx context.Context, kind catalog.Kind, live metav1.Object, change Change) error {
	w, err := e.writers.For(ctx, kind)
	if err != nil {
		return err
	}
	if patch, changed := patchOf(live, change); changed {
		_, err = w.EditMetadata(ctx, live, patch)
	} else {
		_, err = w.RestoreFieldManagers(ctx, live)
	}
	return err
}

// DryRun finds out whether Edit would pass, and writes nothing.
func (e Editor) DryRun(ctx context.Context, kind catalog.Kind, live metav1.Object, change Change) error {
	patch, changed := patchOf(live, change)
	if !changed {
		return nil
	}
	w, err := e.writers.For(ctx, kind)
	if err != nil {
		return err
	}
	return w.TryMetadata(ctx, live, patch)
}

// RemoveFinalizers takes some finalizers off an object. It returns the object as written, or nil if it has gone.
func (e Editor) RemoveFinalizers(ctx context.Context, kind catalog.Kind, live metav1.Object, names []string) (metav1.Object, error) {
	if len(names) == 0 {
		return live, nil
	}
	w, err := e.writers.For(ctx, kind)
	if err != nil {
		return nil, err
	}
	kept := slices.DeleteFunc(append([]string{}, live.GetFinalizers()...), func(name string) bool { return slices.Contains(names, name) })
	return w.EditMetadata(ctx, live, kube.MetadataPatch{Finalizers: &kept})
}

func patchOf(live metav1.Object, change Change) (_ kube.MetadataPatch, changed bool) {
	before := append([]metav1.OwnerReference{}, live.GetOwnerReferences()...)
	after := append([]metav1.OwnerReference{}, change(slices.Clone(before))...)
	return kube.MetadataPatch{OwnerReferences: &after}, !reflect.DeepEqual(before, after)
}
