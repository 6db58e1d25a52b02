package backup

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/retry"

	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

const (
	// Annotation names the backup that an object is being restored from. An
	// object takes several writes, and the last removes it.
	Annotation = "dunnage.dev/restoring"
)

func (p *Plan) unfinished(live metav1.Object) bool {
	name, marked := live.GetAnnotations()[Annotation]
	return marked && name == p.backup.Name
}

// raced reports whether someone else wrote the object between our read and our write.
func raced(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// restore writes all of an object but its owners, and finishes one that has none.
func (r *restoration) restore(ctx context.Context, d *destination, all Views) error {
	f, err := d.choose(ctx, all)
	if err != nil {
		return err
	}
	ref := all.Ref()
	if f.object == nil {
		r.advance(&r.result.Skipped) // The check let it pass because it exists.
		return nil
	}
	var written *unstructured.Unstructured
	err = retry.OnError(retry.DefaultRetry, raced, func() error {
		live, err := r.cluster.Get(ctx, d.resourceOf(f.object), ref.Namespace, ref.Name)
		switch {
		case err != nil:
		case live != nil && d.overwrite[ref]:
			written, err = r.overwrite(ctx, d, f, live)
		case live == nil, r.unfinished(live) && live.GetDeletionTimestamp() != nil:
			written, err = r.put(ctx, d, f, live, false)
		case r.unfinished(live):
			written = live // Its content came with the mark, so what differs now is someone's edit.
		}
		return err
	})
	if err != nil {
		return err
	}
	if written == nil {
		r.advance(&r.result.Skipped)
		return nil
	}
	if err := r.putStatus(ctx, d, written, f.object); err != nil {
		return err
	}
	if len(f.object.GetOwnerReferences()) == 0 {
		if err := r.finish(ctx, d, written, f.object, nil); err != nil {
			return err
		}
	}
	if d.overwrite[ref] {
		r.advance(&r.result.Overwritten)
	} else {
		r.advance(&r.result.Created)
	}
	return nil
}

func (r *restoration) overwrite(ctx context.Context, d *destination, f fit, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if err := d.refuseUnshownClaims(f.object, live); err != nil {
		return nil, err
	}
	if err := r.saveIfChanged(ctx, d, live); err != nil {
		return nil, err
	}
	return r.put(ctx, d, f, live, false)
}

func (r *restoration) putStatus(ctx context.Context, d *destination, written, saved *unstructured.Unstructured) error {
	status, ok := saved.Object["status"]
	// With no CRD to say so, a subresource shows in that the write did not take the status.
	unknown := d.crd == nil && !meta.BuiltIn(d.kind.Group) && !reflect.DeepEqual(written.Object["status"], status)
	if !ok || !unknown && !d.statusApart(saved) {
		return nil
	}
	err := d.writer.PutStatus(ctx, written, status)
	// No later run would get any further, and the object still needs its owners.
	if kube.Unauthorised(err) || apierrors.IsInvalid(err) || unknown && apierrors.IsNotFound(err) {
		r.statusless.Add(Views{saved}.Ref(), err.Error())
		return nil
	}
	return err
}

// statusApart reports whether an instance's status is written through a subresource.
func (d *destination) statusApart(object *unstructured.Unstructured) bool {
	version := meta.Version(d.crd, object.GroupVersionKind().Version)
	return version != nil && version.Subresources != nil && version.Subresources.Status != nil
}

// put creates an object, or replaces the live one.
func (p *Plan) put(ctx context.Context, d *destination, f fit, live *unstructured.Unstructured, dryRun bool) (*unstructured.Unstructured, error) {
	object := Portable(f.object)
	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	annotations[Annotation] = p.backup.Name
	object.SetAnnotations(annotations)
	// A built-in kind's status describes what became of the old object.
	if meta.BuiltIn(d.kind.Group) && d.crd == nil || d.statusApart(object) {
		delete(object.Object, "status")
	}
	options := writer.PutOptions{DryRun: dryRun}
	if !dryRun {
		options.Tolerance = p.tolerance(d, f)
	}
	if live == nil {
		return d.writer.Put(ctx, object, options)
	}
	if live.GetDeletionTimestamp() != nil {
		return nil, apierrors.NewBadRequest("it is being deleted; restore it once it has gone")
	}
	// Today's finalizers stand for what today's controller has to clean up.
	object.SetFinalizers(live.GetFinalizers())
	object.SetUID(live.GetUID())
	object.SetResourceVersion(live.GetResourceVersion())
	return d.writer.Put(ctx, object, options)
}

// tolerance returns what an object may lose: what the check has told of, and the user has accepted.
func (p *Plan) tolerance(d *destination, f fit) writer.Tolerance {
	switch {
	case d.pruned.Count() > 0 && permit.Covers(p.options.Allow, code.RestorePrunes, d.ref()):
		return writer.LoseAnything
	case len(f.pruned) == 0 && len(f.prunedStatus) > 0:
		return writer.LoseStatus
	}
	return writer.LoseNothing
}

// finish gives an object its owners, and its fields back to their managers, so
// that a later apply can still remove one. A create makes its writer their only owner.
func (r *restoration) finish(ctx context.Context, d *destination, live, saved *unstructured.Unstructured, owners []metav1.OwnerReference) error {
	// An entry of a version that is gone would make every server-side apply fail.
	entries := slices.DeleteFunc(saved.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return !d.kind.Serves(strings.TrimPrefix(e.APIVersion, d.kind.Group+"/"))
	})
	change := kube.MetadataPatch{Annotations: map[string]*string{Annotation: nil}, ManagedFields: new(writer.ManagedFields(entries))}
	if len(owners) > 0 {
		change.OwnerReferences = &owners
	}
	patch, err := writer.MetadataPatch(change, metav1.Preconditions{UID: new(live.GetUID())})
	if err == nil {
		_, err = d.writer.Patch(ctx, live, patch)
	}
	return err
}
