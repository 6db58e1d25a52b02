package rollout

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// claimOnly claims a CRD that the run does not change.
func (st *step) claimOnly(ctx context.Context, item *tracked) error {
	err := st.claim(ctx, item)
	item.Result.Done = err == nil
	return err
}

// claim puts the release's claim on a CRD: the annotation that keeps other releases from narrowing or deleting it.
// It is for a CRD that the run has not written, since a write includes the claim. The CRD must still cover what the release needs.
func (st *step) claim(ctx context.Context, item *tracked) error {
	lastSeen := item.Result.Object
	return kube.RetryOnConflict(ctx, func() (err error) {
		live := lastSeen
		lastSeen = nil // After a conflict it is out of date.
		if live == nil || live.GetAnnotations()[meta.LockKey] != "" || live.GetDeletionTimestamp() != nil {
			live, err = st.readToClaim(ctx, item)
			if err != nil {
				return err
			}
		}
		// No other run is narrowing the CRD now, and one that is about to delete it gives up when it sees the claim.
		live, err = st.liftFence(ctx, item, live)
		if err != nil {
			return err
		}
		if !slices.Contains(meta.Claims(live), st.Release) {
			live, err = st.editorOf(item).Annotate(ctx, live.GetResourceVersion(), meta.ClaimKey(st.Release), new(st.Release.String()))
			if err != nil {
				return err
			}
		}
		item.Result.Object = live
		return nil
	})
}

// readToClaim reads the outline of a CRD once no other run has it locked. It fails if the CRD no longer covers the bundle's.
func (st *step) readToClaim(ctx context.Context, item *tracked) (*unstructured.Unstructured, error) {
	live, err := st.editorOf(item).Read(ctx)
	if err != nil {
		return nil, err
	}
	if seen := item.Result.Object; seen != nil {
		if live.CRD.Generation == seen.GetGeneration() {
			return live.Outline, nil
		}
		item.Result.FoundDifferent = true
	}
	if !item.Desired.Seed && !crdschema.Covers(live.CRD, item.FinalCRD) {
		return nil, changedMeanwhile(item, "someone else narrowed it")
	}
	return live.Outline, nil
}

// unclaim takes the release's claim off a CRD that stays.
func (st *step) unclaim(ctx context.Context, item *tracked) error {
	editor := st.editorOf(item)
	err := kube.RetryOnConflict(ctx, func() error {
		live, err := st.outlineOf(ctx, item)
		if err == nil && st.ownsFence(live) {
			live, err = st.liftFence(ctx, item, live) // No later run of the release would look at the CRD.
		}
		if err != nil || live == nil || !slices.Contains(meta.Claims(live), st.Release) {
			return err
		}
		_, err = editor.Annotate(ctx, live.GetResourceVersion(), meta.ClaimKey(st.Release), nil)
		return err
	})
	item.Result.Gone = err == nil
	return err
}

// claimedSincePlan reports whether another release has claimed a CRD since the plan was made.
func (st *step) claimedSincePlan(item *tracked, live metav1.Object) bool {
	known := sets.New(st.Release)
	if item.Meta != nil {
		known.Insert(meta.Claims(item.Meta)...)
	}
	return !known.HasAll(meta.Claims(live)...)
}
