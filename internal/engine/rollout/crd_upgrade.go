package rollout

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/change"
	"dunnage.dev/dunnage/internal/crd/scan"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// upgradeCRD takes a CRD through one stage of its upgrade. The run has the CRD locked from its first stage to its last.
func (st *step) upgradeCRD(ctx context.Context, item *tracked, job model.UpgradeCRD) error {
	stage := job.Stage
	if err := st.checkConversion(ctx, item, stage); err != nil {
		return err
	}
	err := st.behindFence(ctx, item, job.Fence, func(checkFence fenceCheck) error { return st.writeStage(ctx, item, stage, checkFence) })
	switch {
	case err != nil:
		return err
	case item.Upgrade.IsLast(stage) && st.OnlyWidens:
		return st.leaveToInstaller(ctx, item)
	case !st.OwnsCRDs:
		return nil
	case stage.Action == plan.Widen:
		return st.claim(ctx, item)
	case stage.Action == plan.Narrow:
		err = st.editorOf(item).Edit(ctx, func(live change.Live) error { return st.applyDesiredCRD(ctx, item, live.Object) })
		item.Result.Done = err == nil
	}
	return err
}

// writeStage checks the stored custom resources, and gives the CRD the stage's form. That form has no write fence.
func (st *step) writeStage(ctx context.Context, item *tracked, stage model.Stage, checkFence fenceCheck) error {
	if stage.Action == plan.Migrate {
		if err := st.migrateStage(ctx, item, stage); err != nil {
			return err
		}
	}
	return st.editorOf(item).SetSpec(ctx, func(live change.Live) (*meta.CRD, error) {
		next := fields.KeepInjectedCA(stage.CRD, live.CRD)
		switch stage.Action {
		case plan.Widen:
			return next, st.prepareToWiden(item, live, next)
		case plan.MoveStorage, plan.Narrow:
			// If the fence is gone and nothing is left to narrow, this step's own write has replaced it, and the answer was lost.
			if err := checkFence(live.Object); err != nil && crdschema.Compare(live.CRD, next).Narrows() {
				return nil, err
			}
			view := asStored
			if stage.Action == plan.MoveStorage {
				view = asRunLeavesThem
			}
			return next, st.scanAgain(ctx, item, live.CRD, next, view)
		}
		return next, nil
	})
}

// prepareToWiden fails if the live CRD has gained a claim, or anything that the plan did not see. Otherwise it gives
// the CRD the bundle's labels and annotations, by which a CA injector finds it.
func (st *step) prepareToWiden(item *tracked, live change.Live, next *meta.CRD) error {
	planned := item.Upgrade.Live
	// A CRD that is wide already comes from this step's own write, whose answer was lost.
	changedByOthers := live.Object.GetGeneration() != planned.Generation && !crdschema.Compare(live.CRD, next).Empty()
	grownSincePlan := changedByOthers && !crdschema.Covers(planned, live.CRD)
	if st.claimedSincePlan(item, live.Object) || grownSincePlan {
		return changedMeanwhile(item, "someone else changed or claimed it")
	}
	live.Object.SetLabels(meta.Merged(live.Object.GetLabels(), item.Body.GetLabels()))
	live.Object.SetAnnotations(meta.Merged(live.Object.GetAnnotations(), item.Body.GetAnnotations()))
	return nil
}

// leaveToInstaller ends "crds apply --phase widen". The other installer may narrow the CRD before any later run could scan
// or make a backup. So both happen now, behind a write fence that stays until that installer applies the CRD.
func (st *step) leaveToInstaller(ctx context.Context, item *tracked) error {
	return st.behindFence(ctx, item, item.Upgrade.Fence, func(fenceCheck) error {
		if !item.Upgrade.Fence.Empty() {
			live, err := st.editorOf(item).Read(ctx)
			if err != nil {
				return err
			}
			if err := st.scanAgain(ctx, item, live.CRD, fields.KeepInjectedCA(item.FinalCRD, live.CRD), asRunLeavesThem); err != nil {
				return err
			}
		}
		if !item.Upgrade.Lossy {
			return nil
		}
		return st.backUpBeforeLoss(ctx, item.Ref.Name, "an upgrade that loses data")
	})
}

// scanView is the form in which a scan judges the release's own custom resources.
type scanView int

const (
	// asStored is for a scan after the run has applied them.
	asStored scanView = iota
	// asRunLeavesThem is for a scan before that. A field that the run is about to remove is then no reason to refuse.
	asRunLeavesThem
)

// scanAgain checks the stored custom resources against a CRD's next form, since they may have been written after the plan.
// It fails for a loss that the user has not accepted, and makes a backup before one that the user has.
func (st *step) scanAgain(ctx context.Context, item *tracked, live, next *meta.CRD, view scanView) error {
	if !meta.Established(live) || !crdschema.Compare(live, next).Narrows() {
		return nil
	}
	options := scan.Options{
		OnProgress: func(done int) { st.reportCount("scanning", done, item.Upgrade.Objects) },
		Project: func(object *unstructured.Unstructured) *unstructured.Unstructured {
			if st.Forecast.Deletes(object.GetUID()) {
				return nil
			}
			return object
		},
	}
	if view == asRunLeavesThem {
		options.Project, options.Rewrites = st.Forecast.Projection(&item.Item), item.Upgrade.Rewrites
	}
	report, err := fetch(ctx, st, func() (scan.Report, error) {
		return scan.Run(ctx, st.cluster, crdschema.WithOldDefaults(live, item.Upgrade.Live), next, options)
	})
	if err != nil {
		return err
	}
	findings := st.AcceptLosses(&item.Item, report.Findings)
	if findings.Refused() {
		return failureOf(findings)
	}
	if model.Lossy(findings) {
		return st.backUpBeforeLoss(ctx, item.Ref.Name, "a change to the CRD that loses data")
	}
	return nil
}
