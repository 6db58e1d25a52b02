package rollout

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// deleteNamespace looks into a namespace once more, since deleting it deletes all that is in it.
// That look comes last, after the gate's search of the whole cluster, which may take long.
func (st *step) deleteNamespace(ctx context.Context, item *tracked, check model.NamespaceCheck) (err error) {
	defer func() { item.Result.Gone = err == nil }()
	live := current(item)
	if live == nil {
		return nil
	}
	stays := false
	err = onConflict(ctx, func() error {
		clearance, err := st.cleared(ctx, live.GetUID(), item.Resource())
		if err == nil && live.GetDeletionTimestamp() == nil {
			stays, err = st.namespaceStays(ctx, check)
		}
		if err != nil || stays {
			return err
		}
		return st.deleteCleared(ctx, item, clearance, item.Resource(), metav1.DeletePropagationBackground)
	})
	if stays {
		st.instead = "kept"
	}
	if err != nil || stays || st.NoWait {
		return err
	}
	return st.awaitGone(ctx, st.targetOf(item), live.GetUID())
}

// namespaceStays reports whether a namespace contains anything that keeps it. If not, it backs up what is worth that.
func (st *step) namespaceStays(ctx context.Context, check model.NamespaceCheck) (bool, error) {
	// The garbage collector may be a moment behind with what the run's deletes have left.
	const tries = 8
	for try := 1; ; try++ {
		kinds, err := st.c.Catalog(ctx)
		if err != nil {
			return false, err
		}
		residents, err := search.Namespace(ctx, st.c, kinds, check.Namespace.Ref.Name)
		if err != nil {
			return false, err
		}
		f, stays := check.Stays(residents, st.gate.Kept(), "stays, because it")
		if !stays {
			return false, st.backUpIncidental(ctx, check, residents.Objects)
		}
		garbage := len(f.Affected) > 0 && !slices.ContainsFunc(residents.Objects, func(o catalog.Object) bool {
			return slices.Contains(f.Affected, o.Ref()) && len(o.GetOwnerReferences()) == 0 && o.GetDeletionTimestamp() == nil
		})
		if try == tries || !garbage {
			st.note(f)
			return true, nil
		}
		if err := st.pause(ctx, 500*time.Millisecond); err != nil {
			return false, err
		}
	}
}

// backUpIncidental saves those of the objects that any namespace gathers which someone has made or changed by hand.
func (st *step) backUpIncidental(ctx context.Context, check model.NamespaceCheck, residents []catalog.Object) error {
	var written []impact.Object
	for _, object := range residents {
		if !check.Incidental(object) || meta.IsSecret(object.Ref()) {
			continue
		}
		live, err := st.c.Get(ctx, object.Kind.Resource(), object.GetNamespace(), object.GetName())
		if err != nil {
			return err
		}
		if live != nil && check.WrittenByOthers(live) {
			written = append(written, impact.ObjectOf(object.Kind, live))
		}
	}
	return st.gate.BackUp(ctx, written)
}
