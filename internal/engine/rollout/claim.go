package rollout

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

var errCRDGone = errors.New("it was deleted while this run was under way")

func (st *step) lockOptions() lock.Options {
	return lock.Options{Timeout: st.Timeout, OnWait: func(message string) { st.waiting(message, message) }}
}

// freeCRD reads a CRD at a moment when no other run is changing it.
func (st *step) freeCRD(ctx context.Context, item *tracked) (*unstructured.Unstructured, *meta.CRD, error) {
	for {
		live, err := st.get(ctx, item)
		if err != nil {
			return nil, nil, err
		}
		if live == nil || live.GetDeletionTimestamp() != nil {
			return nil, nil, errCRDGone
		}
		if live.GetAnnotations()[lock.Annotation] != "" {
			// The lock remembers a holder that has died, so that it is waited for once.
			if waited, err := lock.AwaitCRD(ctx, st.c, item.Ref.Name, st.Lock, st.lockOptions()); err != nil {
				return nil, nil, err
			} else if waited {
				continue
			}
		}
		crd, err := crdschema.Parse(live)
		return live, crd, err
	}
}

func changedMeanwhile(item *tracked, what string) error {
	return failure{item.Finding(plan.Error, code.CRDConflict, what+" while this run was under way", "Run again")}
}

// newClaims reports whether a release has claimed a CRD since the plan was made.
func (st *step) newClaims(item *tracked, live *unstructured.Unstructured) bool {
	known := []plan.Release{st.Release}
	if item.Meta != nil {
		known = append(known, meta.Claims(item.Meta)...)
	}
	return slices.ContainsFunc(meta.Claims(live), func(r plan.Release) bool { return !slices.Contains(known, r) })
}

// isOwnCopy reports whether a CRD is just what the item's create would have made.
func isOwnCopy(item *tracked, live *unstructured.Unstructured) bool {
	crd, err := crdschema.Parse(live)
	return err == nil && meta.Managed(live) && len(meta.Claims(live)) == 0 && crdschema.Compare(crd, fields.KeepInjectedCA(item.Target, crd)).Empty()
}

// shareCRD deals with a CRD that was to be created, and that someone else has created first.
func (st *step) shareCRD(item *tracked, live *unstructured.Unstructured) error {
	crd, err := crdschema.Parse(live)
	if err != nil {
		return err
	}
	if !crdschema.Covers(crd, item.Target) {
		return changedMeanwhile(item, "someone else created it, in a form that does not cover the bundle's,")
	}
	item.Result.Object, item.Result.FoundDifferent, item.Result.FoundUnmanaged = live, true, !meta.Managed(live)
	return nil
}

// claim sets the release's claim on the CRD as it was last written, or on a
// later form of it that still covers what the release needs.
func (st *step) claim(ctx context.Context, item *tracked) error {
	live := item.Result.Object
	return onConflict(ctx, func() (err error) {
		if live == nil || live.GetAnnotations()[lock.Annotation] != "" || live.GetDeletionTimestamp() != nil {
			var crd *meta.CRD
			if live, crd, err = st.freeCRD(ctx, item); err != nil {
				return err
			}
			if unchanged := item.Result.Object != nil && live.GetGeneration() == item.Result.Object.GetGeneration(); !unchanged {
				item.Result.FoundDifferent = item.Result.FoundDifferent || item.Result.Object != nil
				if !item.Desired.Seed && !crdschema.Covers(crd, item.Target) {
					return changedMeanwhile(item, "someone else narrowed it")
				}
			}
		}
		// No other run is narrowing the CRD now, and one that is about to delete it gives up when it sees the claim.
		live, err = st.liftFence(ctx, item, live)
		if err != nil {
			live = nil
			return err
		}
		if !slices.Contains(meta.Claims(live), st.Release) {
			patch := kube.MetadataPatch{Annotations: map[string]*string{meta.ClaimKey(st.Release): new(st.Release.String())}}
			if live, err = st.patch(ctx, item, live, patch, meta.ClaimManager); err != nil {
				live = nil
				return err
			}
		}
		item.Result.Object = live
		return nil
	})
}

func (st *step) claimAsItIs(ctx context.Context, item *tracked) error {
	err := st.claim(ctx, item)
	item.Result.Done = err == nil
	return err
}

func (st *step) unclaim(ctx context.Context, item *tracked) error {
	err := onConflict(ctx, func() error {
		live, err := st.get(ctx, item)
		if err == nil && st.ownsFence(live) {
			live, err = st.liftFence(ctx, item, live) // The CRD stays, and no later run of the release would look at it.
		}
		if err != nil || live == nil || !slices.Contains(meta.Claims(live), st.Release) {
			return err
		}
		_, err = st.patch(ctx, item, live, kube.MetadataPatch{Annotations: map[string]*string{meta.ClaimKey(st.Release): nil}}, meta.ClaimManager)
		return err
	})
	item.Result.Gone = err == nil
	return err
}
