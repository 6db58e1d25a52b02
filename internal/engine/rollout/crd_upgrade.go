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
	if err == nil && item.Upgrade.IsLast(stage) && st.OnlyWidens {
		return st.leaveToInstaller(ctx, item)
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
	editor, finishes := st.editorOf(item), st.OwnsCRDs && stage.Action == plan.Narrow
	err := editor.Change(ctx, func(live change.Live) (*meta.CRD, error) {
		next := fields.KeepInjectedCA(stage.CRD, live.CRD)
		if err := st.checkStage(ctx, item, stage, live, next, checkFence); err != nil {
			return nil, err
		}
		switch {
		case !st.OwnsCRDs:
			return st.replaceSpec(ctx, item, live, next, nil)
		case !finishes:
			return st.writeAndLock(ctx, item, live, next)
		case canApply(item, live.CRD, next):
			written, err := st.applyDesiredCRD(ctx, item, live)
			item.Result.Done = err == nil
			return written, err
		}
		return editor.Replace(ctx, live, next)
	})
	if err != nil || !finishes || item.Result.Done {
		return err
	}
	return editor.Edit(ctx, func(live change.Live) error {
		_, err := st.applyDesiredCRD(ctx, item, live)
		item.Result.Done = err == nil
		return err
	})
}

// checkStage fails if a CRD that was just read must not be given its next form after all.
func (st *step) checkStage(
	ctx context.Context, item *tracked, stage model.Stage, live change.Live, next *meta.CRD, checkFence fenceCheck,
) error {
	switch stage.Action {
	case plan.Widen:
		planned := item.Upgrade.Live
		// A CRD that is wide already comes from this step's own write, whose answer was lost.
		changedByOthers := live.CRD.Generation != planned.Generation && !crdschema.Compare(live.CRD, next).Empty()
		grownSincePlan := changedByOthers && !crdschema.Covers(planned, live.CRD)
		if st.claimedSincePlan(item, live.CRD) || grownSincePlan {
			return changedMeanwhile(item, "someone else changed or claimed it")
		}
	case plan.MoveStorage:
		return st.checkNarrowing(ctx, item, live, next, asRunLeavesThem, checkFence)
	case plan.Narrow:
		return st.checkNarrowing(ctx, item, live, next, asStored, checkFence)
	}
	return nil
}

func (st *step) checkNarrowing(
	ctx context.Context, item *tracked, live change.Live, next *meta.CRD, view scanView, checkFence fenceCheck,
) error {
	// If nothing is left to narrow, this step's own write may have replaced the fence, and the answer was lost.
	if !crdschema.Compare(live.CRD, next).Narrows() {
		return nil
	}
	if st.claimedSincePlan(item, live.CRD) {
		return changedMeanwhile(item, "someone else claimed it")
	}
	if err := checkFence(live); err != nil {
		return err
	}
	return st.scanStored(ctx, item, live.CRD, next, view)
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
	if !crdschema.Compare(live, next).Narrows() {
		return nil
	}
	return st.scanStored(ctx, item, live, next, view)
}

// scanStored is scanAgain for a change that is known to narrow.
func (st *step) scanStored(ctx context.Context, item *tracked, live, next *meta.CRD, view scanView) error {
	if !meta.Established(live) {
		return nil
	}
	live = crdschema.WithOldDefaults(live, item.Upgrade.Live)
	if crdschema.OneSchema(live, next) {
		return nil // No write since the plan can have stored anything that the next form treats otherwise.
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
		return scan.Run(ctx, st.cluster, live, next, options)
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
