package engine

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

// keyFunc returns the function that picks the encryption key for each of the release's objects. An object is stored as its
// bundle gave it, so its own namespace does not tell whether it is cluster-scoped. The references in placed do, or else discovery.
func (r *Release) keyFunc(served *catalog.Catalog, placed []bundle.Ref) store.KeyFunc {
	clusterScoped := map[schema.GroupKind]bool{}
	for groupKind, kind := range served.Kinds {
		clusterScoped[groupKind] = !kind.Namespaced
	}
	for _, ref := range placed {
		clusterScoped[ref.GroupKind()] = ref.Namespace == ""
	}
	return func(object *unstructured.Unstructured) record.Key {
		ref := bundle.Object{Unstructured: object}.Ref()
		if clusterScoped[ref.GroupKind()] || meta.ClusterScoped(ref) {
			ref.Namespace = ""
		} else if ref.Namespace == "" {
			ref.Namespace = r.name.Namespace
		}
		return record.KeyFor(r.name.Namespace, ref)
	}
}

// noteDeletedNamespaces has the record's keys copied out of the namespaces that the run deletes, unless the record goes too.
func (r *run) noteDeletedNamespaces(p *prepared) {
	var leaving []string
	if !p.EndsRelease {
		leaving = p.DeletedNamespaces()
	}
	r.store.SetDeletedNamespaces(leaving)
}

// encryptStored ends a run by encrypting what Dunnage 0.1.0 has left readable in the release's record and in the backups beside it.
// For a record that is known to be protected it makes no request. A failure is a warning, and the next run tries again.
func (r *run) encryptStored(ctx context.Context) {
	if r.store.Protected() || r.result.Outcome == plan.Refused || ctx.Err() != nil {
		return
	}
	err := backup.Protect(ctx, r.cluster, r.name.Namespace)
	if !r.recordDeleted {
		err = errors.Join(err, r.encryptRecord(ctx, err == nil))
	}
	if err == nil {
		return
	}
	f := plan.Finding{
		Severity: plan.Warning, Code: code.StoredUnencrypted, Details: []string{err.Error()},
		Summary: "whoever may read Secrets in namespace " + r.name.Namespace + " may still find other namespaces' objects in them",
		Hint:    "Run again once the cause is gone",
	}
	if errors.Is(err, blob.ErrNoPlaceForKey) {
		f.Hint = blob.KeysHint
	}
	r.report(f)
}

// encryptRecord marks the record as protected last, so that the next run finishes whatever this one does not.
func (r *run) encryptRecord(ctx context.Context, backupsProtected bool) error {
	err := r.lockRelease(ctx, r.name.Namespace)
	if apierrors.IsForbidden(err) {
		return nil // A user who may only read has found nothing to change, and leaves this to one who may write.
	} else if err != nil {
		return err
	}
	rec, err := r.store.Examine(ctx)
	if err != nil || rec == nil || rec.InventoryLost {
		return err
	}
	served, err := r.cluster.Catalog(ctx)
	if err != nil {
		return err
	}
	var placed []bundle.Ref
	for _, entry := range rec.Inventory {
		if entry.Resource != "" {
			placed = append(placed, entry.Ref)
		}
	}
	if err := r.store.Protect(ctx, rec, r.keyFunc(served, placed)); err != nil || !backupsProtected {
		return err
	}
	r.store.SetProtected(true)
	return r.store.Save(ctx, rec)
}
