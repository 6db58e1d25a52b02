package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/ownerrefs"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// orphan deletes custom resources with no clean-up by their controller. It takes the owner references off their
// dependents itself: the garbage collector does so only for the kinds that it has discovered, and would delete the rest.
func (st *step) orphan(ctx context.Context, job model.Orphan) error {
	kinds, err := st.cluster.Catalog(ctx)
	if err != nil {
		return err
	}
	owners := slices.Clone(job.Objects)
	for _, item := range job.Items {
		owners = append(owners, catalog.Object{Object: item.Meta, Kind: item.Kind})
	}
	for i, owner := range owners {
		if kind, isServed := kinds.Kinds[owner.Kind.GroupKind]; isServed {
			owners[i].Kind = kind // A CRD that has lost its conversion webhook since the plan serves one version only.
		}
	}
	orphaning, err := ownerrefs.FindDependents(ctx, st.cluster, kinds, owners)
	if err != nil {
		return err
	}
	if err := st.disownDependents(ctx, orphaning); err != nil {
		return err
	}
	propagation := metav1.DeletePropagationBackground
	// A controller that stays may put an owner reference back, and the garbage collector may see kinds that this user cannot.
	if job.ControllerStays || len(orphaning.Dependents.Unlisted) > 0 {
		propagation = metav1.DeletePropagationOrphan
		if err := awaitGarbageCollector(ctx, orphaning.Dependents.Objects); err != nil {
			return err
		}
	}
	err = kube.ForEach(ctx, owners, func(owner catalog.Object) error { return st.deleteWithoutCleanUp(ctx, orphaning, owner, propagation) })
	if err == nil {
		err = st.awaitAllGone(ctx, owners)
	}
	for _, item := range job.Items {
		st.objectOf(item).Result.Gone = err == nil
	}
	return err
}

func (st *step) disownDependents(ctx context.Context, orphaning *ownerrefs.Orphaning) error {
	return kube.ForEach(ctx, orphaning.Dependents.Objects, func(dependent catalog.Object) error {
		err := st.editLive(ctx, dependent, func(ctx context.Context, kind catalog.Kind, live *unstructured.Unstructured) error {
			return orphaning.Disown(ctx, kind, live)
		})
		if err != nil {
			return fmt.Errorf("take the owner reference off %s: %w", dependent.Ref(), err)
		}
		return nil
	})
}

// awaitGarbageCollector gives the garbage collector's watches time to show that some dependents have lost their references.
// Nothing tells when they have. Until then it would orphan them again, through their preferred version, which may drop fields.
func awaitGarbageCollector(ctx context.Context, dependents []catalog.Object) error {
	isCustomResource := func(object catalog.Object) bool { return !meta.BuiltIn(object.Kind.Group) }
	if !slices.ContainsFunc(dependents, isCustomResource) {
		return nil
	}
	return kube.Sleep(ctx, time.Second)
}

// deleteWithoutCleanUp removes the controllers' finalizers from an object, and deletes it exactly as that write has left it.
// A controller that still runs may put its finalizer back. The delete then conflicts, so the controller is never asked to clean up.
func (st *step) deleteWithoutCleanUp(
	ctx context.Context, orphaning *ownerrefs.Orphaning, object catalog.Object, propagation metav1.DeletionPropagation,
) error {
	return st.editLive(ctx, object, func(ctx context.Context, kind catalog.Kind, live *unstructured.Unstructured) error {
		clearance, err := st.clearAsRead(ctx, live)
		if err != nil {
			return err
		}
		written, err := orphaning.RemoveFinalizers(ctx, kind, live)
		if written == nil {
			return err
		}
		return clearance.After(written).Delete(ctx, kind.Resource(), propagation)
	})
}
