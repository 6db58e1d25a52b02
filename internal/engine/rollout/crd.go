package rollout

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/change"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

// crdEditor returns the editor through which a step reads and changes a CRD, with the walk's retries.
// The item gets the results of the writes. It is nil where the CRD need not be the release's.
func (st *step) crdEditor(name string, item *tracked) change.Editor {
	editor := change.Editor{
		Cluster:     st.cluster,
		Name:        name,
		Lock:        st.Lock,
		LockOptions: lock.Options{Timeout: st.Timeout, OnWait: func(message string) { st.reportWaiting(message, message) }},
		SendRead: func(ctx context.Context, request func(context.Context) error) error {
			return st.retry(ctx, func() error { return request(ctx) })
		},
		SendWrite: func(ctx context.Context, request func(context.Context) error) error {
			return st.write(ctx, item, request)
		},
	}
	editor.AwaitNoticed = st.awaitNoticed
	editor.OnSpecWritten = func(ctx context.Context, outline *unstructured.Unstructured) error {
		if item != nil {
			item.Result.Object = outline
		}
		if st.OwnsCRDs {
			return nil
		}
		return editor.ReturnFields(ctx)
	}
	return editor
}

// awaitNoticed watches a CRD until the API server's controllers have seen it as it was written, if the server reports that.
// They take the changed CRDs in turn, and polling for the last of them would slow them down.
func (st *step) awaitNoticed(ctx context.Context, written *meta.CRD) (noticed *meta.CRD, _ error) {
	if kube.Noticed(written) || !meta.Managed(written) {
		return written, nil
	}
	st.freeSlot()
	selection := kube.Selection{Resource: meta.CRDs(), Labels: meta.Selector(st.Release, meta.CRDRef(written.Name))}
	target := watchTarget{Selection: selection, name: written.Name}
	err := st.watchUntil(ctx, target, func(live *unstructured.Unstructured) (_ bool, err error) {
		if live == nil {
			return false, change.ErrGone
		}
		noticed, err = crdschema.Parse(live)
		return err == nil && noticed.Generation >= written.Generation && kube.Noticed(noticed), err
	})
	return noticed, err
}

// editorOf returns the editor for one of the release's CRDs.
func (st *step) editorOf(item *tracked) change.Editor { return st.crdEditor(item.Ref.Name, item) }

// outlineOf returns the outline of a CRD as it is now, whoever has locked it, or nil if it does not exist.
func (st *step) outlineOf(ctx context.Context, item *tracked) (*unstructured.Unstructured, error) {
	live, err := st.editorOf(item).Get(ctx)
	return live.Outline, err
}

// createCRD creates a CRD with the release's claim on it. If someone else was first, it claims theirs.
func (st *step) createCRD(ctx context.Context, item *tracked, body *unstructured.Unstructured) error {
	if !st.OwnsCRDs {
		return st.create(ctx, item, body)
	}
	err := st.create(ctx, item, fields.WithAnnotations(body, meta.ClaimsToApply(st.Release, nil)))
	if err != nil || item.isUsedAsIs() {
		return err
	}
	return st.claim(ctx, item)
}

// updateCRD changes a CRD by one apply. It fails if someone has changed the CRD since the plan so that the apply would narrow it further.
func (st *step) updateCRD(ctx context.Context, item *tracked) error {
	return st.editorOf(item).Edit(ctx, func(live change.Live) error {
		changedSincePlan := live.CRD.Generation != item.Upgrade.Live.Generation
		if changedSincePlan && diffToTarget(item, live.CRD).Narrows() {
			return changedMeanwhile(item, "someone else changed it")
		}
		if item.Upgrade.NarrowsAtOnce {
			if err := st.checkNarrowing(ctx, item, live, item.FinalCRD, asStored, noFenceToCheck); err != nil {
				return err
			}
		}
		_, err := st.applyDesiredCRD(ctx, item, live)
		return err
	})
}

// applyDesiredCRD is the last write to a CRD. It applies the bundle's own copy, so that the release owns exactly its fields.
func (st *step) applyDesiredCRD(ctx context.Context, item *tracked, live change.Live) (written *meta.CRD, _ error) {
	err := st.Lock.UnlockCRDBy(item.Ref.Name, func() (_ metav1.Object, err error) {
		written, err = st.applyToLiveCRD(ctx, item, item.Body, live)
		return written, err
	})
	return written, err
}

// applyToLiveCRD applies a body to a CRD that was just read, and claims the CRD by the same write.
func (st *step) applyToLiveCRD(ctx context.Context, item *tracked, body *unstructured.Unstructured, live change.Live) (*meta.CRD, error) {
	outline := live.Outline
	if item.Adopts() || fields.PatchedBeyondVersions(outline) {
		var err error
		outline, err = st.upgradeManagedFields(ctx, item, outline)
		if err != nil {
			return nil, err
		}
	}
	body = fields.WithAnnotations(fields.OmitUnowned(body, outline, false), meta.ClaimsToApply(st.Release, outline))
	written, err := st.sendCRD(ctx, item, body, applyOptions{uid: outline.GetUID(), resourceVersion: outline.GetResourceVersion()})
	if err != nil || !fields.PatchedByUs(written) {
		return written, err
	}
	// An earlier update had set the versions to what they are, so the apply has not taken them over.
	upgraded, err := st.upgradeManagedFields(ctx, item, item.Result.Object)
	if err != nil {
		return nil, err
	}
	written.ManagedFields, item.Result.Object = upgraded.GetManagedFields(), upgraded
	return written, nil
}

// sendCRD is sendApply for a CRD. The item's result is the outline of the server's answer.
func (st *step) sendCRD(
	ctx context.Context, item *tracked, body *unstructured.Unstructured, options applyOptions,
) (written *meta.CRD, _ error) {
	guarded, how := options.request(item, body)
	err := st.write(ctx, item, func(ctx context.Context) (err error) {
		written, err = st.cluster.ApplyCRD(ctx, guarded, how)
		if err == nil {
			item.Result.Object = kube.Outline(written)
		}
		return err
	})
	return written, err
}

// diffToTarget compares a live CRD with the form that it is to have after the run. An injected CA is no difference.
func diffToTarget(item *tracked, live *meta.CRD) crdschema.Diff {
	return crdschema.Compare(live, fields.KeepInjectedCA(item.FinalCRD, live))
}

func changedMeanwhile(item *tracked, what string) error {
	return failure{item.Finding(plan.Error, code.CRDConflict, what+" while this run was under way", "Run again")}
}

// isOwnCreation reports whether a CRD is just what the item's create would have made.
func (st *step) isOwnCreation(item *tracked, live *unstructured.Unstructured) bool {
	crd, err := crdschema.Parse(live)
	return err == nil && meta.Managed(live) && !st.claimedSincePlan(item, live) && diffToTarget(item, crd).Empty()
}

// shareCRD uses a CRD that someone else was first to create, if it covers the bundle's.
func shareCRD(item *tracked, live *unstructured.Unstructured) error {
	crd, err := crdschema.Parse(live)
	if err != nil {
		return err
	}
	if !crdschema.Covers(crd, item.FinalCRD) {
		return changedMeanwhile(item, "someone else created it, in a form that does not cover the bundle's,")
	}
	item.Result.Object = live
	item.Result.FoundDifferent = true
	item.Result.FoundUnmanaged = !meta.Managed(live)
	return nil
}
