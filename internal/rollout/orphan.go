package rollout

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/observe"
	"dunnage.dev/dunnage/internal/work"
)

// orphan deletes instances with no clean-up. It takes the owner references off
// their dependants itself: the garbage collector does so only for the kinds that
// it has come to know, and would delete the rest.
func (st *step) orphan(ctx context.Context, job work.Orphan) error {
	kinds, err := st.c.Catalog(ctx)
	if err != nil {
		return err
	}
	orphans := slices.Clone(job.Objects)
	for _, item := range job.Items {
		orphans = append(orphans, work.Resident{Object: item.Meta, Kind: item.Kind})
	}
	uids, namespaces := sets.New[types.UID](), sets.New[string]()
	for i, object := range orphans {
		uids.Insert(object.GetUID())
		namespaces.Insert(object.GetNamespace())
		if kind, served := kinds.Kinds[object.Kind.GroupKind]; served {
			orphans[i].Kind = kind // A detached CRD serves one version only.
		}
	}
	orphaned := func(o metav1.OwnerReference) bool { return uids.Has(o.UID) }
	dependants, err := observe.Dependants(ctx, st.c, kinds, namespaces, func(object metav1.Object) bool {
		return slices.ContainsFunc(object.GetOwnerReferences(), orphaned)
	})
	if err != nil {
		return err
	}
	if err := cluster.ForEach(ctx, dependants.Objects, func(object work.Resident) error { return st.disown(ctx, object, orphaned) }); err != nil {
		return err
	}
	propagation := metav1.DeletePropagationBackground
	// A controller that stays may put an owner reference back, and the collector may see what this user cannot.
	if st.Removal.ControllerStays || len(dependants.Unlisted) > 0 {
		propagation = metav1.DeletePropagationOrphan
	}
	err = cluster.ForEach(ctx, orphans, func(object work.Resident) error { return st.deleteUnheld(ctx, object, propagation) })
	if err == nil {
		err = st.awaitAllGone(ctx, orphans)
	}
	for _, item := range job.Items {
		item.Result.Gone = err == nil
	}
	return err
}

func (st *step) disown(ctx context.Context, object work.Resident, orphaned func(metav1.OwnerReference) bool) error {
	return st.amend(ctx, object, func(ctx context.Context, live metav1.Object) error {
		kept := slices.DeleteFunc(append([]metav1.OwnerReference{}, live.GetOwnerReferences()...), orphaned)
		_, err := st.c.PatchMetadata(ctx, object.Kind.Resource(), live, cluster.MetadataPatch{OwnerReferences: &kept}, writing())
		return err
	})
}

// deleteUnheld deletes an object at a moment when it has no controller's finalizer,
// so that a controller which still runs is never asked to clean up.
func (st *step) deleteUnheld(ctx context.Context, object work.Resident, propagation metav1.DeletionPropagation) error {
	return st.amend(ctx, object, func(ctx context.Context, live metav1.Object) (err error) {
		if own := work.Finalizers(live); len(own) > 0 {
			kept := slices.DeleteFunc(append([]string{}, live.GetFinalizers()...), func(name string) bool { return slices.Contains(own, name) })
			if live, err = st.c.PatchMetadata(ctx, object.Kind.Resource(), live, cluster.MetadataPatch{Finalizers: &kept}, writing()); err != nil {
				return err
			}
		}
		options := metav1.NewRVDeletionPrecondition(live.GetResourceVersion())
		options.PropagationPolicy = &propagation
		return st.c.Dynamic.Resource(object.Kind.Resource()).Namespace(live.GetNamespace()).Delete(ctx, live.GetName(), *options)
	})
}

// amend changes an object as it is now, if it still exists.
func (st *step) amend(ctx context.Context, object work.Resident, change func(context.Context, metav1.Object) error) error {
	defer st.advance()
	return onConflict(ctx, func() error {
		return st.write(ctx, nil, func(ctx context.Context) error {
			live, err := st.c.Get(ctx, object.Kind.Resource(), object.GetNamespace(), object.GetName())
			if err != nil || live == nil || live.GetUID() != object.GetUID() {
				return err
			}
			if err = change(ctx, live); apierrors.IsNotFound(err) {
				return nil
			}
			return err
		})
	})
}
