package rollout

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/crdcheck"
	"dunnage.dev/dunnage/internal/observe"
	"dunnage.dev/dunnage/internal/tally"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// deleteCRD looks into a CRD once more, since deleting it deletes all its custom resources.
func (st *step) deleteCRD(ctx context.Context, item *work.Item) error {
	kept := false
	err := onConflict(ctx, func() error {
		live, err := st.get(ctx, item)
		if err != nil || live == nil || live.GetUID() != item.Meta.GetUID() || live.GetDeletionTimestamp() != nil {
			return err
		}
		crd, err := crdcheck.Parse(live)
		if err != nil {
			return err
		}
		var left []work.Resident
		if err := st.persist(ctx, nil, func() (err error) { left, err = observe.Instances(ctx, st.c, crd); return err }); err != nil {
			return err
		}
		if kept = st.newClaims(item, live); kept {
			st.note(item.Finding(plan.Warning, code.CRDKept, "stays, because another release has claimed it meanwhile", ""))
			return nil
		}
		if left = slices.DeleteFunc(left, st.goesAnyway); len(left) > 0 {
			f := item.Finding(plan.Error, code.ForeignInstances, "has gained "+tally.Of(len(left), "instance")+" since the plan was made", "Run again")
			for _, object := range tally.First(left) {
				f.Affected = append(f.Affected, object.Ref())
			}
			if kept = st.Operation != plan.OpDelete; !kept {
				return failure{f}
			}
			f.Severity, f.Code, f.Summary, f.Hint = plan.Warning, code.CRDKept, "stays, because it "+f.Summary, ""
			st.note(f)
			return nil
		}
		return st.write(ctx, item, func(ctx context.Context) error {
			err := st.c.CRDs.Delete(ctx, crd.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &crd.UID, ResourceVersion: &crd.ResourceVersion}})
			if apierrors.IsNotFound(err) {
				return nil
			}
			return err
		})
	})
	switch {
	case err != nil:
		return err
	case kept:
		st.instead = "kept"
		return st.unclaim(ctx, item)
	}
	err = st.awaitGone(ctx, st.targetOf(item), item.Meta.GetUID())
	item.Result.Gone = err == nil
	return err
}

// goesAnyway reports whether an object is on its way out, or was planned to be.
func (st *step) goesAnyway(object work.Resident) bool {
	return object.GetDeletionTimestamp() != nil || st.Removal.Going.Has(object.GetUID())
}
