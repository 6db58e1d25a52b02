package rollout

import (
	"context"
	"errors"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// migrateStage leaves no stored object and no managedFields entry in the versions that a CRD's upgrade removes.
func (st *step) migrateStage(ctx context.Context, item *tracked, stage model.Stage) error {
	live, err := st.editorOf(item).Read(ctx)
	if err != nil {
		return err
	}
	view := asStored
	if item.Upgrade.Early {
		view = asRunLeavesThem
	}
	if err := st.scanAgain(ctx, item, live.CRD, stage.CRD, view); err != nil {
		return err
	}
	removed := item.Upgrade.Dropped
	storesRemoved := sets.New(live.CRD.Status.StoredVersions...).HasAny(removed...)
	return st.migrate(ctx, item, live.CRD, migrate.Task{Rewrite: item.Upgrade.Rewrites || storesRemoved, Retire: removed})
}

// detachConversionWebhook makes a CRD work with no conversion webhook, by moving everything to its storage version first.
// Setting the strategy to None alone would have objects read in a shape that they are not stored in.
func (st *step) detachConversionWebhook(ctx context.Context, name string) error {
	editor := st.crdEditor(name, nil)
	live, err := editor.Read(ctx)
	if err != nil {
		return err
	}
	task := migrate.Task{Rewrite: true}
	for _, version := range live.CRD.Spec.Versions {
		if !version.Storage {
			task.Retire = append(task.Retire, version.Name)
		}
	}
	if err := st.migrate(ctx, nil, live.CRD, task); err != nil {
		return err
	}
	return editor.EditSpec(ctx, func(crd *meta.CRD) {
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
	})
}

// migrate performs a migration, and starts it again after an error that may pass. The item may be nil, as for crdEditor.
func (st *step) migrate(ctx context.Context, item *tracked, crd *meta.CRD, task migrate.Task) error {
	options := migrate.Options{
		OnProgress: func(done, total int) {
			st.markWritten(item)
			st.reportCount("rewriting", done, total)
		},
		BeforeRewrite: func(ctx context.Context) error {
			return st.backUpBeforeRewrite(ctx, crd.Name, "a rewrite of the stored objects")
		},
		OnFinding:  st.note,
		AcceptLoss: st.Allows(code.RewriteLoses, meta.CRDRef(crd.Name)),
		Project:    st.Forecast.Retained(crd),
	}
	return st.retry(ctx, func() error {
		_, err := migrate.Perform(ctx, st.crdEditor(crd.Name, item), task, options)
		if refusal, refused := errors.AsType[*migrate.Error](err); refused && !kube.WebhookDown(err) && ctx.Err() == nil {
			return failure(refusal.Findings)
		}
		return err
	})
}
