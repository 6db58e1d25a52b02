package rollout

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/fields"
	"dunnage.dev/dunnage/internal/lock"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/work"
)

// restore returns an adopted object to what it was, and its fields to those who
// owned them. A CRD's spec has gone back by its route already.
func (st *step) restore(ctx context.Context, item *work.Item) error {
	if version := item.Original.GroupVersionKind().Version; item.Kind.Serves(version) {
		item.Version = version
	}
	err := onConflict(ctx, func() error {
		live, err := st.get(ctx, item)
		if err != nil || live == nil || live.GetUID() != item.Meta.GetUID() {
			return err
		}
		if live.GetUID() != item.Original.GetUID() && !meta.HoldsData(item.Ref) {
			return st.recreateOriginal(ctx, item)
		}
		old := item.Original.DeepCopy()
		old.SetUID(live.GetUID())
		old.SetResourceVersion(live.GetResourceVersion())
		old.SetGeneration(live.GetGeneration())
		old.SetFinalizers(live.GetFinalizers()) // A controller may have come to need one.
		old.SetManagedFields(nil)
		if status, ok := live.Object["status"]; ok {
			old.Object["status"] = status
		}
		if meta.IsCRD(item.Ref) {
			old.Object["spec"] = live.Object["spec"]
			annotations := old.GetAnnotations()
			delete(annotations, lock.Annotation)
			old.SetAnnotations(annotations)
		}
		if live, err = st.replace(ctx, item, old); err != nil {
			return err
		}
		owners := item.Original.GetManagedFields()
		if len(owners) == 0 {
			owners = []metav1.ManagedFieldsEntry{{}} // This is how the server is told to keep none.
		}
		_, err = st.patch(ctx, item, live, cluster.MetadataPatch{ManagedFields: &owners}, meta.Manager)
		return err
	})
	item.Result.Gone = err == nil
	return err
}

// recreateOriginal serves an object that was created anew after it was adopted, and so may differ in an immutable field.
func (st *step) recreateOriginal(ctx context.Context, item *work.Item) error {
	if err := st.remove(ctx, item, item.Meta); err != nil {
		return err
	}
	old := fields.Clean(item.Original)
	old.SetManagedFields(item.Original.GetManagedFields())
	return st.write(ctx, item, func(ctx context.Context) error {
		_, err := st.c.Create(ctx, item.Resource(), old, writing())
		return err
	})
}
