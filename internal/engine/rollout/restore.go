package rollout

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
)

// restore returns an adopted object to what it was, and its fields to those who
// owned them. A CRD's spec has gone back by its route already.
func (st *step) restore(ctx context.Context, item *tracked) error {
	item.Version = item.Original.GroupVersionKind().Version
	if served, err := st.servedNow(ctx, item.Kind, item.Version); err != nil {
		return err
	} else if served != item.Version {
		return fmt.Errorf("it was adopted in the version %s, which is not served any more", item.Version)
	}
	err := onConflict(ctx, func() error {
		if item.Meta == nil || item.Meta.GetUID() != item.Original.GetUID() && !meta.HoldsData(item.Ref) {
			return st.recreateOriginal(ctx, item)
		}
		live, err := st.get(ctx, item)
		if err != nil || live == nil || live.GetUID() != item.Meta.GetUID() {
			return err
		}
		if st.gate.Knows(live.GetUID()) {
			// The update that follows has the resourceVersion of what was read.
			if _, err := st.clearedAsRead(ctx, live); err != nil {
				return err
			}
		}
		if meta.IsCRD(item.Ref) {
			// The release's claim and hold are not among what others have written.
			annotations := live.GetAnnotations()
			delete(annotations, lock.Annotation)
			delete(annotations, meta.ClaimKey(st.Release))
			live.SetAnnotations(annotations)
			live.SetManagedFields(withoutManager(live.GetManagedFields(), meta.ClaimManager))
		}
		old := fields.Restored(live, item.Original)
		if meta.IsCRD(item.Ref) {
			old.Object["spec"] = live.Object["spec"]
		}
		_, err = st.replaceWithOwners(ctx, item, old)
		return err
	})
	item.Result.Gone = err == nil
	return err
}

func withoutManager(entries []metav1.ManagedFieldsEntry, manager string) (kept []metav1.ManagedFieldsEntry) {
	for _, e := range entries {
		if e.Manager != manager {
			kept = append(kept, e)
		}
	}
	return kept
}

// replaceWithOwners takes two writes, since an update makes its sender the owner of what it changes.
func (st *step) replaceWithOwners(ctx context.Context, item *tracked, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	owners := object.GetManagedFields()
	if len(owners) == 0 {
		owners = []metav1.ManagedFieldsEntry{{}} // This is how the server is told to keep none.
	}
	object.SetManagedFields(nil)
	live, err := st.replace(ctx, item, object)
	if err != nil {
		return nil, err
	}
	err = onConflict(ctx, func() error {
		patched, err := st.patch(ctx, item, live, kube.MetadataPatch{ManagedFields: &owners}, meta.Manager)
		if err == nil {
			live = patched
		} else if now, _ := st.get(ctx, item); now != nil { // A controller has been quick to react.
			live = now
		}
		return err
	})
	return live, err
}

// recreateOriginal serves an object that was deleted, to be created anew, after it was adopted.
func (st *step) recreateOriginal(ctx context.Context, item *tracked) error {
	if item.Meta != nil {
		if err := st.remove(ctx, item, item.Meta); err != nil {
			return err
		}
	}
	old := fields.Clean(item.Original)
	old.SetManagedFields(item.Original.GetManagedFields())
	unanswered := false
	return st.write(ctx, item, func(ctx context.Context) error {
		_, err := st.c.Create(ctx, item.Resource(), old, writing())
		if unanswered && apierrors.IsAlreadyExists(err) {
			return nil
		}
		unanswered = unanswered || !kube.Rejected(err)
		return err
	})
}

// giveBack returns to others the fields that the run which is being undone took
// from them. The old bundle lacks those, so its apply would remove them. It returns what is left to apply.
func (st *step) giveBack(ctx context.Context, item *tracked) (*unstructured.Unstructured, error) {
	body, before := item.Body, item.BeforeFailedRun
	if before == nil {
		return body, nil
	}
	err := onConflict(ctx, func() error {
		live, err := st.get(ctx, item)
		if err != nil || live == nil || live.GetUID() != before.GetUID() {
			return err
		}
		displaced := fields.Displaced(live, before)
		if displaced == nil {
			return nil
		}
		if live, err = st.replaceWithOwners(ctx, item, displaced); err == nil {
			body = fields.Yield(body, live, true)
		}
		return err
	})
	return body, err
}
