package ownerrefs

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Orphaning removes the dependents' references to owners that are to be deleted with no clean-up.
type Orphaning struct {
	// Dependents are the objects with a reference to one of the owners.
	Dependents catalog.Listing

	owners sets.Set[types.UID]
	// The owners are backed up and then deleted, so only the objects that stay must keep every field.
	staying, deleted Editor
}

// FindDependents lists the objects that have an owner reference to one of the owners.
func FindDependents(ctx context.Context, c *kube.Cluster, kinds *catalog.Catalog, owners []catalog.Object) (_ *Orphaning, err error) {
	o := &Orphaning{
		owners:  sets.New[types.UID](),
		staying: NewEditor(c, nil),
		deleted: NewEditor(c, func(catalog.Kind) writer.Tolerance { return writer.LoseAnything }),
	}
	namespaces := sets.New[string]()
	for _, owner := range owners {
		o.owners.Insert(owner.GetUID())
		namespaces.Insert(owner.GetNamespace())
	}
	o.Dependents, err = search.Dependents(ctx, c, kinds, namespaces, func(object metav1.Object) bool {
		return slices.ContainsFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return o.owners.Has(ref.UID) })
	})
	return o, err
}

func (o *Orphaning) editorOf(object metav1.Object) Editor {
	if o.owners.Has(object.GetUID()) {
		return o.deleted
	}
	return o.staying
}

// Try makes a dry run of Disown.
func (o *Orphaning) Try(ctx context.Context, dependent catalog.Object) error {
	return o.editorOf(dependent).DryRun(ctx, dependent.Kind, dependent.Object, Without(o.owners.Has))
}

// Disown takes the references to the owners off a dependent, which the caller has just read.
func (o *Orphaning) Disown(ctx context.Context, kind catalog.Kind, live metav1.Object) error {
	return o.editorOf(live).Edit(ctx, kind, live, Without(o.owners.Has))
}

// RemoveFinalizers takes the controllers' finalizers off an owner. It returns the owner as written, or nil if it has gone.
func (o *Orphaning) RemoveFinalizers(ctx context.Context, kind catalog.Kind, live metav1.Object) (metav1.Object, error) {
	return o.editorOf(live).RemoveFinalizers(ctx, kind, live, meta.ControllerFinalizers(live))
}
