package rollout

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// restore rolls an adoption back: it returns an object to what it was, and its fields to their earlier field managers.
// The spec of a CRD has been rolled back already, by the stages of an upgrade.
func (st *step) restore(ctx context.Context, item *tracked) error {
	item.Version = item.Original.GroupVersionKind().Version
	version, err := st.servedVersion(ctx, item.Kind, item.Version)
	if err != nil {
		return err
	}
	if version != item.Version {
		return fmt.Errorf("it was adopted in the version %s, which is not served any more", item.Version)
	}
	if needsRecreating(item) {
		err = st.recreateOriginal(ctx, item)
	} else {
		err = st.restoreInPlace(ctx, item)
	}
	item.Result.Gone = err == nil
	return err
}

// needsRecreating reports whether the object that was adopted has been deleted since. A successor that contains data is kept.
func needsRecreating(item *tracked) bool {
	if item.Meta == nil {
		return true
	}
	return item.Meta.GetUID() != item.Original.GetUID() && !meta.ContainsData(item.Ref)
}

func (st *step) restoreInPlace(ctx context.Context, item *tracked) error {
	becameShared := false
	_, err := st.updateWithManagers(ctx, item, item.Meta.GetUID(), func(live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		if st.gate.IsTarget(live.GetUID()) {
			// The clearance need not be used: the update that follows has the resourceVersion of what was read.
			if _, err := st.clearAsRead(ctx, live); err != nil {
				return nil, err
			}
		}
		if !meta.IsCRD(item.Ref) {
			return fields.KeepOneWay(fields.UndoAdoption(live, item.Original), live), nil
		}
		// The CRD's last stage has unlocked it. Another release may have claimed it since, and the old metadata lacks that claim.
		becameShared = st.claimedSincePlan(item, live)
		if becameShared {
			return nil, nil
		}
		return st.restoredCRD(live, item.Original), nil
	})
	if err == nil && becameShared {
		return st.unclaim(ctx, item)
	}
	return err
}

// restoredCRD returns a live CRD with the metadata from before its adoption.
func (st *step) restoredCRD(live, original *unstructured.Unstructured) *unstructured.Unstructured {
	// What others have written since the adoption is kept. The release's own claim and lock would pass for that.
	annotations := live.GetAnnotations()
	delete(annotations, meta.LockKey)
	delete(annotations, meta.ClaimKey(st.Release))
	live.SetAnnotations(annotations)
	isClaim := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == meta.ClaimManager }
	live.SetManagedFields(slices.DeleteFunc(live.GetManagedFields(), isClaim))

	restored := fields.UndoAdoption(live, original)
	restored.Object["spec"] = live.Object["spec"]
	return restored
}

// recreateOriginal creates an object as it was before its adoption, in place of any that the release has created since.
func (st *step) recreateOriginal(ctx context.Context, item *tracked) error {
	if item.Meta != nil {
		if err := st.deleteToRecreate(ctx, item, item.Meta); err != nil {
			return err
		}
	}
	original := fields.Clean(item.Original)
	original.SetManagedFields(item.Original.GetManagedFields())
	answerLost := false
	return st.write(ctx, item, func(ctx context.Context) error {
		_, err := st.cluster.Create(ctx, item.Resource(), original, kube.Write{Manager: meta.Manager})
		if answerLost && apierrors.IsAlreadyExists(err) {
			return nil
		}
		answerLost = answerLost || !kube.Rejected(err)
		return err
	})
}

// undoTakeover returns to other field managers the fields that a failed run took from them. The bundle that is
// applied now lacks those fields, so its apply would remove them. undoTakeover returns what is left to apply.
func (st *step) undoTakeover(ctx context.Context, item *tracked) (*unstructured.Unstructured, error) {
	before := item.BeforeFailedRun
	if before == nil {
		return item.Body, nil
	}
	written, err := st.updateWithManagers(ctx, item, before.GetUID(),
		func(live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
			undone := fields.UndoTakeover(live, before)
			if undone == nil {
				return nil, nil
			}
			return fields.KeepOneWay(undone, live), nil
		})
	if written == nil {
		return item.Body, err
	}
	return fields.OmitScaleToZero(fields.OmitUnowned(item.Body, written, true), written, ".spec.replicas"), nil
}

// updateWithManagers replaces the object with this UID by what next makes of it, managedFields included. That takes two writes,
// since an update makes its sender the field manager of all that it changes. It returns nil if the object has gone, or next does.
//
// Each write is retried by itself. After the first, the live object no longer shows the field managers that next would need.
func (st *step) updateWithManagers(
	ctx context.Context, item *tracked, uid types.UID, next func(live *unstructured.Unstructured) (*unstructured.Unstructured, error),
) (*unstructured.Unstructured, error) {
	var updated *unstructured.Unstructured
	var entries []metav1.ManagedFieldsEntry
	err := kube.RetryOnConflict(ctx, func() error {
		live, err := st.getSame(ctx, item, uid)
		if live == nil {
			return err
		}
		object, err := next(live)
		if object == nil {
			return err
		}
		entries = object.GetManagedFields()
		object.SetManagedFields(nil)
		updated, err = st.sendUpdate(ctx, item, object)
		return err
	})
	if err != nil || updated == nil {
		return nil, err
	}
	return st.setManagedFields(ctx, item, updated, entries)
}

func (st *step) setManagedFields(
	ctx context.Context, item *tracked, live *unstructured.Unstructured, entries []metav1.ManagedFieldsEntry,
) (written *unstructured.Unstructured, _ error) {
	if len(entries) == 0 {
		entries = []metav1.ManagedFieldsEntry{{}} // The server takes an empty list for no change, and one empty entry for none.
	}
	conflicted := false
	err := kube.RetryOnConflict(ctx, func() (err error) {
		// A controller has been quick to react. The read comes after the pause, or a busy one would win every time.
		if conflicted {
			if current, _ := st.get(ctx, item); current != nil { // Otherwise the patch reports what is wrong.
				live = current
			}
		}
		conflicted = true
		written, err = st.patchMetadata(ctx, item, live, kube.MetadataPatch{ManagedFields: &entries}, meta.Manager)
		return err
	})
	if err != nil {
		return nil, err
	}
	return written, nil
}
