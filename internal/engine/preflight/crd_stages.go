package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// This file proves that the API server takes the forms which a CRD has between the live one and the bundle's. The proof is a dry
// run, since only the server knows the rules of its own version, and the cluster's policies. Each form is tried as an update of the
// live CRD. That is no easier than an update of the stage before: the server spares only what the old CRD has already.

// isStaged reports whether an item is a CRD that reaches its form in stages.
func isStaged(item *model.Item) bool { return item.Upgrade != nil && len(item.Upgrade.Stages) > 0 }

// madeUpStages returns the stages whose forms need a proof. The last form is the bundle's own, and a move of
// the storage version changes nothing that the server could object to. Large CRDs make each dry run count.
func madeUpStages(upgrade *model.CRDUpgrade) []model.Stage {
	return slices.DeleteFunc(slices.Clone(upgrade.Stages), func(stage model.Stage) bool {
		return stage.Action == plan.MoveStorage || stage.Action == plan.Narrow
	})
}

// checkStages makes a dry run of the stages of a CRD whose final form has passed, and of their write fences.
func (v *validator) checkStages(ctx context.Context, w write) (model.Verdict, error) {
	for _, stage := range madeUpStages(w.Upgrade) {
		if err := v.tryForm(ctx, w, stage.CRD); err != nil {
			w.stage = stage.Action
			return v.judge(ctx, w, err, true)
		}
	}
	return v.checkFences(ctx, w), context.Cause(ctx)
}

// checkFences says beforehand that a run will go on without a write fence.
func (v *validator) checkFences(ctx context.Context, w write) model.Verdict {
	for i, stage := range w.Upgrade.Stages {
		f := w.Upgrade.Fence
		if !w.Upgrade.IsLast(stage) {
			f = fence.Fence{SetBy: "a dry run", Losses: crdschema.Losses(stage.CRD, w.Upgrade.Stages[i+1].CRD)}
		}
		if f.Empty() {
			continue
		}
		fenced, _ := f.Raise(stage.CRD)
		if err := v.tryForm(ctx, w, fenced); kube.Inadmissible(err) {
			finding := w.Finding(plan.Unchecked, code.NotFenced, "cannot be fenced: "+w.describe(err),
				"What other clients write after the last scan may be lost. Have them stop meanwhile")
			return model.Verdict{Findings: plan.Findings{finding}}
		}
	}
	return model.Verdict{}
}

// tryForm makes a dry run of the update that gives the live CRD the spec of another.
func (v *validator) tryForm(ctx context.Context, w write, form *meta.CRD) (err error) {
	object := fields.ShallowCopy(w.Live)
	// A CRD that an earlier plan is to leave has no resourceVersion yet. A stale one makes tryUpdate fetch the current one.
	object.SetResourceVersion(cmp.Or(object.GetResourceVersion(), kube.CreateOnly))
	object.SetUID("")
	object.SetLabels(meta.Merged(object.GetLabels(), w.body.GetLabels()))
	object.SetAnnotations(meta.Merged(object.GetAnnotations(), w.body.GetAnnotations()))
	object.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&crdschema.Storable(form).Spec)
	if err != nil {
		return fmt.Errorf("encode the CRD: %w", err)
	}
	err = kube.RetryOnConflict(ctx, func() error {
		_, err := kube.Fetch(ctx, func() (*unstructured.Unstructured, error) {
			return v.tryUpdate(ctx, w.Item, fields.ShallowCopy(object))
		})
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
	for _, stage := range madeUpStages(w.Upgrade) {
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
