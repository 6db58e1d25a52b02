package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/ownerrefs"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// orphan deletes instances with no clean-up. It takes the owner references off
// their dependants itself: the garbage collector does so only for the kinds that
// it has come to know, and would delete the rest.
func (st *step) orphan(ctx context.Context, job model.Orphan) error {
	kinds, err := st.c.Catalog(ctx)
	if err != nil {
		return err
	}
	orphans := slices.Clone(job.Objects)
	for _, item := range job.Items {
		orphans = append(orphans, catalog.Object{Object: item.Meta, Kind: item.Kind})
	}
	for i, object := range orphans {
		if kind, served := kinds.Kinds[object.Kind.GroupKind]; served {
			orphans[i].Kind = kind // A detached CRD serves one version only.
		}
	}
	orphaning, err := ownerrefs.FindDependents(ctx, st.c, kinds, orphans)
	if err != nil {
		return err
	}
	if err := st.disown(ctx, orphaning); err != nil {
		return err
	}
	propagation := metav1.DeletePropagationBackground
	// A controller that stays may put an owner reference back, and the collector may see what this user cannot.
	if job.ControllerStays || len(orphaning.Dependents.Unlisted) > 0 {
		propagation = metav1.DeletePropagationOrphan
		if err := awaitCollector(ctx, orphaning.Dependents.Objects); err != nil {
			return err
		}
	}
	err = kube.ForEach(ctx, orphans, func(object catalog.Object) error { return st.deleteUnheld(ctx, orphaning, object, propagation) })
	if err == nil {
		err = st.awaitAllGone(ctx, orphans)
	}
	for _, item := range job.Items {
		st.objectOf(item).Result.Gone = err == nil
	}
	return err
}

func (st *step) disown(ctx context.Context, orphaning *ownerrefs.Orphaning) error {
	return kube.ForEach(ctx, orphaning.Dependents.Objects, func(object catalog.Object) error {
		err := st.amend(ctx, object, func(ctx context.Context, live *unstructured.Unstructured) error {
			return orphaning.Disown(ctx, object.Kind, live)
		})
		if err != nil {
			return fmt.Errorf("take the owner reference off %s: %w", object.Ref(), err)
		}
		return nil
	})
}

// awaitCollector gives the garbage collector's watches time to show that some dependents have lost their references; nothing
// tells when they have. Until then it would orphan them again, through their preferred version, which may drop fields.
func awaitCollector(ctx context.Context, dependents []catalog.Object) error {
	if !slices.ContainsFunc(dependents, func(object catalog.Object) bool { return !meta.BuiltIn(object.Kind.Group) }) {
		return nil
	}
	return kube.Sleep(ctx, time.Second)
}

// deleteUnheld deletes an object at a moment when it has no controller's finalizer,
// so that a controller which still runs is never asked to clean up.
func (st *step) deleteUnheld(ctx context.Context, orphaning *ownerrefs.Orphaning, object catalog.Object,
	propagation metav1.DeletionPropagation) error {
	return st.amend(ctx, object, func(ctx context.Context, live *unstructured.Unstructured) error {
		clearance, err := st.clearedAsRead(ctx, live)
		if err != nil {
			return err
		}
		written, err := orphaning.RemoveFinalizers(ctx, object.Kind, live)
		if written == nil {
			return err
		}
		return clearance.After(written).Delete(ctx, object.Kind.Resource(), propagation)
	})
}

// amend changes an object as it is now, if it still exists.
func (st *step) amend(ctx context.Context, object catalog.Object, change func(context.Context, *unstructured.Unstructured) error) error {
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
