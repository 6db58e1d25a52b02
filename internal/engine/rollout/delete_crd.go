package rollout

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/change"
	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/plan"
)

// crdInspection is the state of a CRD that is about to be deleted. It is zero if the CRD has gone, or is terminating.
type crdInspection struct {
	// deletable is the live CRD, if it may be deleted.
	deletable *unstructured.Unstructured
	// remaining names its custom resources, all of which are terminating or are deleted by the plan.
	remaining []string
	// stays is set if the CRD must not be deleted after all.
	stays bool
}

// deleteCRD deletes a CRD, which deletes all its custom resources. So it first raises a fence against new ones, and then
// inspects the CRD once more. The inspection before the fence finds the custom resources whose finalizers have yet to clear.
func (st *step) deleteCRD(ctx context.Context, item *tracked) error {
	found, err := st.inspectCRD(ctx, item)
	if err == nil && found.deletable != nil {
		noCreates := fence.Fence{SetBy: st.FenceSetter, Removal: true, Remaining: found.remaining}
		err = st.behindFence(ctx, item, noCreates, func(checkFence fenceCheck) error {
			return kube.RetryOnConflict(ctx, func() (err error) {
				found, err = st.inspectCRD(ctx, item)
				if err != nil || found.deletable == nil {
					return err
				}
				if err := checkFence(change.Live{Outline: found.deletable}); err != nil {
					return err
				}
				return st.deleteAsRead(ctx, item, found.deletable)
			})
		})
	}
	switch {
	case err != nil && !errors.Is(err, change.ErrGone):
		return err
	case found.stays:
		st.kept = true
		return st.unclaim(ctx, item)
	}
	err = st.awaitGone(ctx, st.watchTargetOf(item), item.Meta.GetUID())
	item.Result.Gone = err == nil
	return err
}

// inspectCRD finds out whether a CRD may still be deleted.
// A custom resource that is new since the plan fails an uninstall. In other runs, the CRD stays with a warning.
func (st *step) inspectCRD(ctx context.Context, item *tracked) (crdInspection, error) {
	live, err := st.get(ctx, item)
	if err != nil || live == nil || live.GetUID() != item.Meta.GetUID() || live.GetDeletionTimestamp() != nil {
		return crdInspection{}, err
	}
	crd, err := crdschema.Parse(live)
	if err != nil {
		return crdInspection{}, err
	}
	objects, err := fetch(ctx, st, func() ([]catalog.Object, error) { return search.CustomResources(ctx, st.cluster, crd) })
	if err != nil {
		return crdInspection{}, err
	}
	if st.claimedSincePlan(item, live) {
		st.note(item.Finding(plan.Warning, code.CRDKept, "stays, because another release has claimed it meanwhile", ""))
		return crdInspection{stays: true}, nil
	}
	var remaining []string
	var gained []bundle.Ref
	for _, object := range objects {
		if object.GetDeletionTimestamp() != nil || st.Forecast.Deletes(object.GetUID()) {
			remaining = append(remaining, object.GetName())
		} else {
			gained = append(gained, object.Ref())
		}
	}
	if len(gained) == 0 {
		return crdInspection{deletable: live, remaining: remaining}, nil
	}
	summary := "has gained " + tally.Of(len(gained), "custom resource") + " since the plan was made"
	if st.Uninstalls {
		return crdInspection{}, failure{tally.About(item.Finding(plan.Error, code.ForeignInstances, summary, "Run again"), gained)}
	}
	st.note(tally.About(item.Finding(plan.Warning, code.CRDKept, "stays, because it "+summary, ""), gained))
	return crdInspection{stays: true}, nil
}
