package rollout

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// deleteNamespace lists a namespace's contents once more, since deleting it deletes all that is in it.
// That list comes last, after the gate's search of the whole cluster, which may take long.
func (st *step) deleteNamespace(ctx context.Context, item *tracked, check model.NamespaceCheck) (err error) {
	defer func() { item.Result.Gone = err == nil }()
	live := item.lastSeen()
	if live == nil {
		return nil
	}
	err = kube.RetryOnConflict(ctx, func() error {
		clearance, err := st.clear(ctx, live.GetUID(), item.Resource())
		if err == nil && live.GetDeletionTimestamp() == nil {
			st.kept, err = st.namespaceStays(ctx, check)
		}
		if err != nil || st.kept {
			return err
		}
		return st.sendDelete(ctx, item, clearance, item.Resource(), metav1.DeletePropagationBackground)
	})
	if err != nil || st.kept || st.NoWait {
		return err
	}
	return st.awaitGone(ctx, st.watchTargetOf(item), live.GetUID())
}

// namespaceStays reports whether a namespace contains anything that keeps it. If not, it backs up what would be lost with it.
func (st *step) namespaceStays(ctx context.Context, check model.NamespaceCheck) (bool, error) {
	// The garbage collector may be a moment behind with the dependents of what the run has deleted.
	const tries, collectorLag = 8, 500 * time.Millisecond
	for try := 1; ; try++ {
		kinds, err := st.cluster.Catalog(ctx)
		if err != nil {
			return false, err
		}
		contents, err := search.Namespace(ctx, st.cluster, kinds, check.Namespace.Ref.Name)
		if err != nil {
			return false, err
		}
		kept := st.gate.Kept()
		leftovers := check.Leftovers(contents, kept)
		if !leftovers.KeepNamespace() {
			return false, st.backUpIncidental(ctx, check, contents.Objects)
		}
		if try == tries || !mayAllGoSoon(leftovers.Objects) {
			st.note(leftovers.HasStayed())
			return true, nil
		}
		if err := st.pause(ctx, collectorLag); err != nil {
			return false, err
		}
	}
}

// mayAllGoSoon reports whether there are objects, and each is terminating or has an owner with which it may yet be collected.
func mayAllGoSoon(objects []catalog.Object) bool {
	isLasting := func(object catalog.Object) bool {
		return len(object.GetOwnerReferences()) == 0 && object.GetDeletionTimestamp() == nil
	}
	return len(objects) > 0 && !slices.ContainsFunc(objects, isLasting)
}

// backUpIncidental looks at the objects that any namespace gathers, such as the default ServiceAccount.
// It saves those that someone has made or changed by hand.
func (st *step) backUpIncidental(ctx context.Context, check model.NamespaceCheck, contents []catalog.Object) error {
	var edited []impact.Object
	for _, object := range contents {
		if !check.MayNeedBackup(object) {
			continue
		}
		live, err := st.cluster.Get(ctx, object.Kind.Resource(), object.GetNamespace(), object.GetName())
		if err != nil {
			return err
		}
		if live != nil && check.WrittenByOthers(object.Kind, live) {
			edited = append(edited, impact.ObjectOf(object.Kind, live))
		}
	}
	return st.gate.BackUp(ctx, edited)
}
