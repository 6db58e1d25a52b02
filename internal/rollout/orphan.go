package rollout

import (
	"context"
	"maps"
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
	uids, namespaces := sets.New[types.UID](), map[string]bool{}
	for i, object := range orphans {
		uids.Insert(object.GetUID())
		namespaces[object.GetNamespace()] = true
		if kind, served := kinds.Kinds[object.Kind.GroupKind]; served {
			orphans[i].Kind = kind // A detached CRD serves one version only.
		}
	}
	if namespaces[""] || len(namespaces) > 3 {
		namespaces = map[string]bool{"": true}
	}
	propagation := metav1.DeletePropagationBackground
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		residents, err := observe.Residents(ctx, st.c, kinds, namespace)
		if err != nil {
			return err
		}
		if len(residents.Unlisted) > 0 {
			propagation = metav1.DeletePropagationOrphan // The collector may see what this user cannot.
		}
		if err := cluster.ForEach(ctx, residents.Objects, func(object work.Resident) error { return st.disown(ctx, object, uids) }); err != nil {
			return err
		}
	}
	err = cluster.ForEach(ctx, orphans, func(object work.Resident) error {
		if err := st.sendDelete(ctx, nil, object.Kind.Resource(), object, propagation); err != nil {
			return err
		}
		return st.amend(ctx, object, func(live metav1.Object) cluster.MetadataPatch {
			own := work.Finalizers(live)
			kept := slices.DeleteFunc(append([]string{}, live.GetFinalizers()...), func(name string) bool { return slices.Contains(own, name) })
			return cluster.MetadataPatch{Finalizers: &kept}
		})
	})
	if err == nil {
		err = st.awaitAllGone(ctx, orphans)
	}
	for _, item := range job.Items {
		item.Result.Gone = err == nil
	}
	return err
}

func (st *step) disown(ctx context.Context, object work.Resident, owners sets.Set[types.UID]) error {
	orphaned := func(o metav1.OwnerReference) bool { return owners.Has(o.UID) }
	if !slices.ContainsFunc(object.GetOwnerReferences(), orphaned) {
		return nil
	}
	return st.amend(ctx, object, func(live metav1.Object) cluster.MetadataPatch {
		kept := slices.DeleteFunc(append([]metav1.OwnerReference{}, live.GetOwnerReferences()...), orphaned)
		return cluster.MetadataPatch{OwnerReferences: &kept}
	})
}

// amend patches the metadata of an object as it is now, if it still exists.
func (st *step) amend(ctx context.Context, object work.Resident, change func(metav1.Object) cluster.MetadataPatch) error {
	defer st.advance()
	return onConflict(ctx, func() error {
		return st.write(ctx, nil, func(ctx context.Context) error {
			live, err := st.c.Get(ctx, object.Kind.Resource(), object.GetNamespace(), object.GetName())
			if err != nil || live == nil || live.GetUID() != object.GetUID() {
				return err
			}
			if _, err = st.c.PatchMetadata(ctx, object.Kind.Resource(), live, change(live), writing()); apierrors.IsNotFound(err) {
				return nil
			}
			return err
		})
	})
}
