package restore

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Annotation names the backup that an object is being restored from. An
// object takes several writes, and the last one removes the annotation.
const Annotation = "dunnage.dev/restoring"

// unfinished reports whether an earlier restore of the same backup has begun to write an object.
func (p *Plan) unfinished(live metav1.Object) bool {
	name, marked := live.GetAnnotations()[Annotation]
	return marked && name == p.archive.Name
}

// raced reports whether someone else wrote the object between the restore's read and its write.
func raced(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// restore writes all of an object but its owner references, and finishes an object that has none.
func (r *restoration) restore(ctx context.Context, d *destination, all backup.Views) error {
	f, err := d.choose(ctx, all)
	if err != nil {
		return err
	}
	if f.object == nil {
		r.advance(&r.result.Skipped) // The check let it pass because it exists.
		return nil
	}
	var written *unstructured.Unstructured
	err = kube.RetryOnConflict(ctx, func() (err error) {
		written, err = r.writeContent(ctx, d, f)
		if apierrors.IsAlreadyExists(err) {
			return kube.AsConflict(err)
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
	if d.overwrites(all.Ref()) {
		r.advance(&r.result.Overwritten)
	} else {
		r.advance(&r.result.Created)
	}
	return nil
}

// writeContent creates or replaces an object, and returns it. It returns nil for a live object that is left as it is.
func (r *restoration) writeContent(ctx context.Context, d *destination, f fit) (*unstructured.Unstructured, error) {
	ref := backup.Views{f.object}.Ref()
	live, err := r.cluster.Get(ctx, d.resourceOf(f.object), ref.Namespace, ref.Name)
	switch {
	case err != nil:
		return nil, err
	case live == nil:
		return r.put(ctx, d, f, nil, false)
	case d.overwrites(ref):
		return r.overwrite(ctx, d, f, live)
	case !r.unfinished(live):
		return nil, nil
	case live.GetDeletionTimestamp() != nil:
		return nil, beingDeleted()
	}
	return live, nil // An earlier restore wrote the content together with the Annotation, so any difference is someone's edit.
}

func beingDeleted() error {
	return apierrors.NewBadRequest("it is being deleted; restore it once it has gone")
}

func (r *restoration) putStatus(ctx context.Context, d *destination, written, saved *unstructured.Unstructured) error {
	status, hasStatus := saved.Object["status"]
	if !hasStatus {
		return nil
	}
	// Without the CRD, the only sign of a status subresource is that the write has not stored the status.
	unknown := d.crd == nil && !meta.BuiltIn(d.kind.Group) && !reflect.DeepEqual(written.Object["status"], status)
	if !unknown && !d.hasStatusSubresource(saved) {
		return nil
	}
	err := d.writer.PutStatus(ctx, written, status)
	// No later run would get any further, and the object still needs its owner references.
	noSubresource := unknown && apierrors.IsNotFound(err)
	if kube.ForbiddenByRBAC(err) || apierrors.IsInvalid(err) || noSubresource {
		r.statusless.Add(backup.Views{saved}.Ref(), err.Error())
		return nil
	}
	return err
}

// hasStatusSubresource reports whether a custom resource's status is written through a subresource.
func (d *destination) hasStatusSubresource(object *unstructured.Unstructured) bool {
	version := meta.Version(d.crd, object.GroupVersionKind().Version)
	return version != nil && version.Subresources != nil && version.Subresources.Status != nil
}

// put creates an object, or replaces the live one.
func (p *Plan) put(
	ctx context.Context, d *destination, f fit, live *unstructured.Unstructured, dryRun bool,
) (*unstructured.Unstructured, error) {
	object := backup.Portable(f.object)
	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	annotations[Annotation] = p.archive.Name
	object.SetAnnotations(annotations)
	// A built-in kind's status describes what became of the old object.
	builtIn := meta.BuiltIn(d.kind.Group) && d.crd == nil
	if builtIn || d.hasStatusSubresource(object) {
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
		return nil, beingDeleted()
	}
	// The live finalizers stay, since they record what today's controller has to clean up.
	object.SetFinalizers(live.GetFinalizers())
	object.SetUID(live.GetUID())
	object.SetResourceVersion(live.GetResourceVersion())
	return d.writer.Put(ctx, object, options)
}

// tolerance returns what an object may lose: what the check has reported, and the user has accepted.
func (p *Plan) tolerance(d *destination, f fit) writer.Tolerance {
	switch {
	case d.pruned.Count() > 0 && permit.Covers(p.options.Allow, code.RestorePrunes, d.ref()):
		return writer.LoseAnything
	case len(f.pruned) == 0 && len(f.prunedStatus) > 0:
		return writer.LoseStatus
	}
	return writer.LoseNothing
}

// finish gives an object its owner references, and restores its managedFields. A create makes
// the restore the only field manager, so a later apply by anyone else could not remove a field.
func (r *restoration) finish(
	ctx context.Context, d *destination, live, saved *unstructured.Unstructured, owners []metav1.OwnerReference,
) error {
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
