package rollout

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// lastLook is what a CRD contains when it is about to be deleted.
type lastLook struct {
	// live and crd are nil if the CRD has gone, or is going.
	live *unstructured.Unstructured
	crd  *meta.CRD
	// remaining names its custom resources, all of which go anyway.
	remaining []string
	// stays is set if the CRD must not be deleted after all.
	stays bool
}

func (l lastLook) allowsDelete() bool { return l.crd != nil && !l.stays }

// deleteCRD deletes a CRD, which deletes all its custom resources. So it first has the server refuse new ones, and then looks
// once more. The look before the fence finds the custom resources whose finalizers have yet to clear.
func (st *step) deleteCRD(ctx context.Context, item *tracked) error {
	look, err := st.lookInto(ctx, item)
	if err == nil && look.allowsDelete() {
		noCreates := fence.Fence{SetBy: st.FenceSetter, Removal: true, Remaining: look.remaining}
		err = st.fenced(ctx, item, noCreates, func(checkFence func(*unstructured.Unstructured) error) error {
			return onConflict(ctx, func() (err error) {
				look, err = st.lookInto(ctx, item)
				if err != nil || !look.allowsDelete() {
					return err
				}
				if err := checkFence(look.live); err != nil {
					return err
				}
				return st.deleteAsRead(ctx, item, item.Kind.Resource(), look.live, metav1.DeletePropagationBackground)
			})
		})
	}
	switch {
	case err != nil && !errors.Is(err, errCRDGone):
		return err
	case look.stays:
		st.instead = "kept"
		return st.unclaim(ctx, item)
	}
	err = st.awaitGone(ctx, st.targetOf(item), item.Meta.GetUID())
	item.Result.Gone = err == nil
	return err
}

// lookInto finds out whether a CRD may still be deleted. If it may not, that fails a delete, and is a warning in other runs.
func (st *step) lookInto(ctx context.Context, item *tracked) (lastLook, error) {
	live, err := st.get(ctx, item)
	if err != nil || live == nil || live.GetUID() != item.Meta.GetUID() || live.GetDeletionTimestamp() != nil {
		return lastLook{}, err
	}
	look := lastLook{live: live}
	look.crd, err = crdschema.Parse(live)
	if err != nil {
		return lastLook{}, err
	}
	var objects []catalog.Object
	if err := st.persist(ctx, nil, func() (err error) { objects, err = search.CustomResources(ctx, st.c, look.crd); return err }); err != nil {
		return lastLook{}, err
	}
	if st.newClaims(item, live) {
		st.note(item.Finding(plan.Warning, code.CRDKept, "stays, because another release has claimed it meanwhile", ""))
		return lastLook{stays: true}, nil
	}
	var gained []bundle.Ref
	for _, object := range objects {
		if st.goesAnyway(object) {
			look.remaining = append(look.remaining, object.GetName())
		} else {
			gained = append(gained, object.Ref())
		}
	}
	if len(gained) == 0 {
		return look, nil
	}
	summary := "has gained " + tally.Of(len(gained), "instance") + " since the plan was made"
	if st.Uninstalls {
		return lastLook{}, failure{tally.About(item.Finding(plan.Error, code.ForeignInstances, summary, "Run again"), gained)}
	}
	st.note(tally.About(item.Finding(plan.Warning, code.CRDKept, "stays, because it "+summary, ""), gained))
	return lastLook{stays: true}, nil
}

// goesAnyway reports whether an object is on its way out, or was planned to be.
func (st *step) goesAnyway(object catalog.Object) bool {
	return object.GetDeletionTimestamp() != nil || st.Forecast.Deletes(object.GetUID())
}
