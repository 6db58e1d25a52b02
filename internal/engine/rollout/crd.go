package rollout

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/change"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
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
	editor.OnSpecWritten = func(ctx context.Context, written *unstructured.Unstructured) error {
		if item != nil {
			item.Result.Object = written
		}
		if st.OwnsCRDs {
			return nil
		}
		return editor.ReturnFields(ctx)
	}
	return editor
}

// editorOf returns the editor for one of the release's CRDs.
func (st *step) editorOf(item *tracked) change.Editor { return st.crdEditor(item.Ref.Name, item) }

// applyCRD creates a CRD, or makes a change that only widens it, and claims it.
func (st *step) applyCRD(ctx context.Context, item *tracked) (err error) {
	if item.Action == plan.Create {
		err = st.create(ctx, item, item.Body)
	} else {
		err = st.widenByApply(ctx, item)
	}
	if err != nil || item.isUsedAsIs() || !st.OwnsCRDs {
		return err
	}
	return st.claim(ctx, item)
}

// widenByApply applies a CRD that only widens. It fails if someone has changed the CRD since the plan so that the apply would narrow it.
func (st *step) widenByApply(ctx context.Context, item *tracked) error {
	return st.editorOf(item).Edit(ctx, func(live change.Live) error {
		changedSincePlan := live.Object.GetGeneration() != item.Upgrade.Live.Generation
		if changedSincePlan && diffToTarget(item, live.CRD).Narrows() {
			return changedMeanwhile(item, "someone else changed it")
		}
		return st.applyDesiredCRD(ctx, item, live.Object)
	})
}

// applyDesiredCRD applies the bundle's own copy of a CRD to the one that was just read, so that the release owns exactly its fields.
func (st *step) applyDesiredCRD(ctx context.Context, item *tracked, live *unstructured.Unstructured) error {
	live, err := st.upgradeManagedFields(ctx, item, live)
	if err != nil {
		return err
	}
	asRead := applyOptions{uid: live.GetUID(), resourceVersion: live.GetResourceVersion()}
	return st.sendApply(ctx, item, fields.OmitUnowned(item.Body, live, false), asRead)
}

// diffToTarget compares a live CRD with the form that it is to have after the run. An injected CA is no difference.
func diffToTarget(item *tracked, live *meta.CRD) crdschema.Diff {
	return crdschema.Compare(live, fields.KeepInjectedCA(item.FinalCRD, live))
}

func changedMeanwhile(item *tracked, what string) error {
	return failure{item.Finding(plan.Error, code.CRDConflict, what+" while this run was under way", "Run again")}
}

// isOwnCreation reports whether a CRD is just what the item's create would have made.
func isOwnCreation(item *tracked, live *unstructured.Unstructured) bool {
	crd, err := crdschema.Parse(live)
	return err == nil && meta.Managed(live) && len(meta.Claims(live)) == 0 && diffToTarget(item, crd).Empty()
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
