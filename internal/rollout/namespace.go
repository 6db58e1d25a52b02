package rollout

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/observe"
	"dunnage.dev/dunnage/internal/planner"
	"dunnage.dev/dunnage/internal/work"
)

// deleteNamespace looks into a namespace once more, since deleting it deletes all that is in it.
func (st *step) deleteNamespace(ctx context.Context, item *work.Item, live metav1.Object) error {
	// The garbage collector may be a moment behind with what the run's deletes have left.
	const tries = 8
	for try := 1; live.GetDeletionTimestamp() == nil; try++ {
		kinds, err := st.c.Catalog(ctx)
		if err != nil {
			return err
		}
		residents, err := observe.Residents(ctx, st.c, kinds, item.Ref.Name)
		if err != nil {
			return err
		}
		f, stays := planner.KeepsNamespace(st.State, item, residents, st.gate.Kept())
		if !stays {
			if err := st.backUpIncidental(ctx, residents.Objects); err != nil {
				return err
			}
			break
		}
		garbage := len(f.Affected) > 0 && !slices.ContainsFunc(residents.Objects, func(o work.Resident) bool {
			return slices.Contains(f.Affected, o.Ref()) && len(o.GetOwnerReferences()) == 0 && o.GetDeletionTimestamp() == nil
		})
		if try == tries || !garbage {
			st.note(f)
			st.instead = "kept"
			return nil
		}
		if err := st.pause(ctx, 500*time.Millisecond); err != nil {
			return err
		}
	}
	if err := st.sendDelete(ctx, item, item.Resource(), live.GetUID(), metav1.DeletePropagationBackground); err != nil || st.NoWait {
		return err
	}
	return st.awaitGone(ctx, st.targetOf(item), live.GetUID())
}

// backUpIncidental saves those of the objects that any namespace gathers which someone has made or changed by hand.
func (st *step) backUpIncidental(ctx context.Context, residents []work.Resident) error {
	var written []impact.Object
	for _, object := range residents {
		if !planner.Incidental(st.State, object) || meta.IsSecret(object.Ref()) {
			continue
		}
		live, err := st.c.Get(ctx, object.Kind.Resource(), object.GetNamespace(), object.GetName())
		if err != nil {
			return err
		}
		if live != nil && planner.WrittenByOthers(st.State, live) {
			written = append(written, impact.ObjectOf(object.Kind, live))
		}
	}
	return st.gate.BackUp(ctx, written)
}
