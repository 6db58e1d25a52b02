package rollout

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// checkConversion comes before the write of a stage. It keeps the stage from costing a value that the CRD's conversion webhook drops.
func (st *step) checkConversion(ctx context.Context, item *tracked, stage model.Stage) error {
	switch {
	case stage.Action == plan.Widen && item.StartsConverting():
		// A new controller may write objects through the new version as soon as it starts, which is before its webhook can be checked.
		return st.backUpBeforeRewrite(ctx, item.Ref.Name, "a conversion webhook that has not run yet")
	case stage.Action == plan.MoveStorage && meta.ConversionWebhook(stage.CRD) != nil:
		if err := st.awaitConversion(ctx, stage.CRD); err != nil {
			return err
		}
		return st.checkRoundTrip(ctx, item, stage.CRD)
	}
	return nil
}

// awaitConversion waits until the custom resources can be read through the version that is about to store them.
// If the storage version moved before the webhook can convert to it, every write to them would fail.
func (st *step) awaitConversion(ctx context.Context, next *meta.CRD) error {
	storage := meta.StorageVersion(next)
	if !meta.Version(next, storage).Served {
		return nil
	}
	return st.retry(ctx, func() error {
		_, err := st.cluster.Metadata.Resource(kube.Resource(next, storage)).List(ctx, metav1.ListOptions{Limit: kube.PageSize})
		return err
	})
}

// checkRoundTrip converts each custom resource to the next storage version and back, while a loss can still be avoided.
// Once the storage version has moved, any write makes the loss final.
func (st *step) checkRoundTrip(ctx context.Context, item *tracked, next *meta.CRD) error {
	findings, err := st.roundTrip(ctx, item, meta.StorageVersion(next))
	if errors.Is(err, migrate.ErrNoRoundTrip) {
		findings, err = st.roundTripAfterMove(ctx, item, next)
	}
	if err != nil || len(findings) == 0 {
		return err
	}
	if findings.Refused() {
		return failureOf(findings)
	}
	for _, f := range findings {
		st.note(f)
	}
	return st.backUpBeforeRewrite(ctx, item.Ref.Name, "a conversion that loses data")
}

// roundTripAfterMove is for a webhook that only the API server can reach. A dry run converts only to the storage version.
// So this backs the objects up, moves the storage version, makes the round trip, and moves back unless that passes.
func (st *step) roundTripAfterMove(ctx context.Context, item *tracked, next *meta.CRD) (plan.Findings, error) {
	before, err := st.editorOf(item).Read(ctx)
	if err != nil {
		return nil, err
	}
	if err := st.scanAgain(ctx, item, before.CRD, next, asRunLeavesThem); err != nil {
		return nil, err
	}
	if err := st.backUpBeforeRewrite(ctx, item.Ref.Name, "a move of the storage version"); err != nil {
		return nil, err
	}
	if err := st.setStorageVersion(ctx, item, meta.StorageVersion(next)); err != nil {
		return nil, err
	}
	findings, err := st.roundTrip(ctx, item, meta.StorageVersion(next))
	if err == nil && !findings.Refused() {
		return findings, nil
	}
	// The storage version moves back even if the run has been interrupted.
	undoCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return findings, errors.Join(err, st.setStorageVersion(undoCtx, item, meta.StorageVersion(before.CRD)))
}

func (st *step) setStorageVersion(ctx context.Context, item *tracked, version string) error {
	return st.editorOf(item).EditSpec(ctx, func(crd *meta.CRD) {
		for i := range crd.Spec.Versions {
			crd.Spec.Versions[i].Storage = crd.Spec.Versions[i].Name == version
		}
	})
}

// roundTrip returns what the custom resources would lose in a version. The losses that the user allows are marked as accepted.
func (st *step) roundTrip(ctx context.Context, item *tracked, version string) (plan.Findings, error) {
	live, err := st.editorOf(item).Read(ctx)
	if err != nil || !meta.Established(live.CRD) {
		return nil, err
	}
	options := migrate.RoundTripOptions{Project: st.Forecast.Retained(live.CRD), OnObject: st.markProgress}
	if item.StartsConverting() {
		options.EachSaved = st.eachBackedUp
	}
	findings, err := fetch(ctx, st, func() (plan.Findings, error) { return migrate.RoundTrip(ctx, st.cluster, live.CRD, version, options) })
	return st.AcceptLosses(&item.Item, findings), err
}
