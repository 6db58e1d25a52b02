package preflight

import (
	"cmp"
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// This file proves that the API server takes the forms which a CRD has between the live one and the bundle's. The proof is a dry
// run, since only the server knows the rules of its own version, and the cluster's policies. Each form is tried as an update of the
// live CRD. That is no easier than an update of the stage before: the server spares only what the old CRD has already.

// isStaged reports whether an item is a CRD that reaches its form in stages.
func isStaged(item *model.Item) bool { return item.Upgrade != nil && len(item.Upgrade.Stages) > 0 }

// isMadeUp reports whether a stage's form needs a proof. The last form is the bundle's own, and a move of
// the storage version changes nothing that the server could object to. Large CRDs make each dry run count.
func isMadeUp(stage model.Stage) bool {
	return stage.Action != plan.MoveStorage && stage.Action != plan.Narrow
}

// checkStages makes a dry run of the stages of a CRD whose final form has passed, and of their write fences.
// A form that passes with its fence needs no dry run without it, since a fence only adds to a CRD.
func (v *validator) checkStages(ctx context.Context, w write) (verdict model.Verdict, _ error) {
	for i, stage := range w.Upgrade.Stages {
		f := w.Upgrade.Fence
		if !w.Upgrade.IsLast(stage) {
			f = fence.Fence{SetBy: "a dry run", Losses: crdschema.Losses(stage.CRD, w.Upgrade.Stages[i+1].CRD)}
		}
		if !f.Empty() && len(verdict.Findings) == 0 {
			fenced, _ := f.Raise(stage.CRD)
			err := v.tryForm(ctx, w, fenced)
			if err == nil {
				continue
			}
			if kube.Inadmissible(err) {
				verdict.Findings = plan.Findings{w.Finding(plan.Unchecked, code.NotFenced, "cannot be fenced: "+w.describe(err),
					"What other clients write after the last scan may be lost. Have them stop meanwhile")}
			}
		}
		if !isMadeUp(stage) {
			continue
		}
		if err := v.tryForm(ctx, w, stage.CRD); err != nil {
			w.stage = stage.Action
			return v.judge(ctx, w, err, true)
		}
	}
	return verdict, context.Cause(ctx)
}

// tryForm makes a dry run of the update that gives the live CRD the spec of another.
func (v *validator) tryForm(ctx context.Context, w write, form *meta.CRD) error {
	crd := *w.Upgrade.Live
	// A CRD that an earlier plan is to leave has no resourceVersion yet. A stale one gives a conflict, as after another's write.
	crd.ResourceVersion, crd.UID = cmp.Or(crd.ResourceVersion, kube.CreateOnly), ""
	crd.Labels = meta.Merged(crd.Labels, w.body.GetLabels())
	crd.Annotations = meta.Merged(crd.Annotations, w.body.GetAnnotations())
	crd.Spec = crdschema.Storable(form).Spec
	options := metav1.UpdateOptions{FieldManager: meta.Manager, DryRun: []string{metav1.DryRunAll}}
	err := kube.RetryOnConflict(ctx, func() error {
		_, err := kube.Fetch(ctx, func() (*meta.CRD, error) { return v.cluster.CRDs.Update(ctx, &crd, options) })
		if !apierrors.IsConflict(err) {
			return err
		}
		now, readErr := v.cluster.CRD(ctx, crd.Name)
		if readErr != nil {
			return readErr
		}
		crd.ResourceVersion = now.ResourceVersion
		return err
	})
	// The migration trims storedVersions before the real write. The walk reports a CRD that has been deleted.
	problems := problemsOf(err)
	onlyStoredVersions := len(problems) > 0 && len(withoutStoredVersions(problems)) == 0
	if onlyStoredVersions || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func withoutStoredVersions(problems []problem) []problem {
	return slices.DeleteFunc(slices.Clone(problems), func(p problem) bool { return strings.HasPrefix(p.Field, "status.storedVersions") })
}

// checkStagesLocally uses the API server's validation as it is linked into this program, where no dry run can work.
func (v *validator) checkStagesLocally(ctx context.Context, w write) (model.Verdict, error) {
	for _, stage := range w.Upgrade.Stages {
		if !isMadeUp(stage) {
			continue
		}
		problems, err := crdschema.Refusals(ctx, crdschema.Storable(stage.CRD), w.Upgrade.Live)
		if err != nil {
			return model.Verdict{}, err
		}
		if len(problems) == 0 {
			continue
		}
		// A newer server may take what this validation does not know, such as a new CEL function. Then the bundle's own CRD fails too.
		ofFinal, err := crdschema.Refusals(ctx, w.FinalCRD, nil)
		if err != nil || len(ofFinal) > 0 {
			return model.Verdict{}, err
		}
		w.stage = stage.Action
		return v.invalid(w, problems), nil
	}
	return model.Verdict{}, nil
}
