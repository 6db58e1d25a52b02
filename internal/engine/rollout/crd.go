package rollout

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/internal/crd/scan"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// applyCRD creates a CRD, or makes a change that only widens it, and claims it.
func (st *step) applyCRD(ctx context.Context, item *tracked) error {
	var err error
	if item.Action == plan.Create {
		err = st.create(ctx, item, item.Body)
	} else {
		err = st.finishCRD(ctx, item, func(live *unstructured.Unstructured, crd *meta.CRD) error {
			if live.GetGeneration() != item.Upgrade.Live.Generation && crdschema.Compare(crd, fields.KeepInjectedCA(item.Target, crd)).Narrows() {
				return changedMeanwhile(item, "someone else changed it")
			}
			return nil
		})
	}
	if err != nil || item.usesAsItIs() || !st.OwnsCRDs {
		return err
	}
	return st.claim(ctx, item)
}

// finishCRD applies the bundle's own copy, so that the release owns exactly its fields.
func (st *step) finishCRD(ctx context.Context, item *tracked, check func(*unstructured.Unstructured, *meta.CRD) error) error {
	return onConflict(ctx, func() error {
		live, crd, err := st.freeCRD(ctx, item)
		if err == nil {
			err = check(live, crd)
		}
		if err == nil {
			live, err = st.fold(ctx, item, live)
		}
		if err != nil {
			return err
		}
		return st.send(ctx, item, fields.Yield(item.Body, live, false), live.GetUID(), live.GetResourceVersion())
	})
}

// reshape takes a CRD through one stage. The run holds the CRD meanwhile.
func (st *step) reshape(ctx context.Context, item *tracked, job model.UpgradeCRD) error {
	stage := job.Stage
	var err error
	if stage.Action == plan.MoveStorage && meta.Converter(stage.CRD) != nil {
		err = st.awaitConversion(ctx, stage.CRD)
	}
	if err == nil {
		err = st.guardConversion(ctx, item, stage)
	}
	if err != nil {
		return err
	}
	err = st.fenced(ctx, item, job.Fence, func(checkFence func(*unstructured.Unstructured) error) error {
		return st.writeStage(ctx, item, stage, checkFence)
	})
	switch {
	case err == nil && item.Upgrade.IsLast(stage) && st.OnlyWidens:
		return st.leaveToInstaller(ctx, item)
	case err != nil, !st.OwnsCRDs:
		return err
	case stage.Action == plan.Widen:
		return st.claim(ctx, item)
	case stage.Action == plan.Narrow:
		err = st.finishCRD(ctx, item, func(*unstructured.Unstructured, *meta.CRD) error { return nil })
		item.Result.Done = err == nil
	}
	return err
}

// writeStage scans, and gives the CRD the stage's form, which has no fence.
func (st *step) writeStage(ctx context.Context, item *tracked, stage model.Stage, checkFence func(*unstructured.Unstructured) error) error {
	if stage.Action == plan.Migrate {
		if err := st.migrateStage(ctx, item, stage); err != nil {
			return err
		}
	}
	return st.setSpec(ctx, item, func(live *unstructured.Unstructured, crd *meta.CRD) (*meta.CRD, error) {
		next := fields.KeepInjectedCA(stage.CRD, crd)
		switch stage.Action {
		case plan.Widen:
			// One that is wide already comes from a write whose answer was lost.
			changed := live.GetGeneration() != item.Upgrade.Live.Generation && !crdschema.Compare(crd, next).Empty()
			if st.newClaims(item, live) || changed && !crdschema.Covers(item.Upgrade.Live, crd) {
				return nil, changedMeanwhile(item, "someone else changed or claimed it")
			}
			// An injector finds the CRD by these.
			live.SetLabels(meta.Merged(live.GetLabels(), item.Body.GetLabels()))
			live.SetAnnotations(meta.Merged(live.GetAnnotations(), item.Body.GetAnnotations()))
		case plan.MoveStorage, plan.Narrow:
			// A write whose answer was lost has replaced the fence, and has left nothing to scan for.
			if err := checkFence(live); err != nil && crdschema.Compare(crd, next).Narrows() {
				return nil, err
			}
			return next, st.guard(ctx, item, crd, next, stage.Action == plan.MoveStorage)
		}
		return next, nil
	})
}

// leaveToInstaller ends the first phase. The installer may narrow the CRD before any later run could scan or make a backup,
// so both happen now, behind a fence that stays until then.
func (st *step) leaveToInstaller(ctx context.Context, item *tracked) error {
	return st.fenced(ctx, item, item.Upgrade.Fence, func(func(*unstructured.Unstructured) error) error {
		if !item.Upgrade.Fence.Empty() {
			_, crd, err := st.freeCRD(ctx, item)
			if err == nil {
				err = st.guard(ctx, item, crd, fields.KeepInjectedCA(item.Target, crd), true)
			}
			if err != nil {
				return err
			}
		}
		if !item.Upgrade.Lossy {
			return nil
		}
		return st.backUpLoss(ctx, item.Ref.Name, "an upgrade that loses data")
	})
}

// awaitConversion waits until objects can be read in the version that is about to
// store them. Until then, no write to them would work afterwards.
func (st *step) awaitConversion(ctx context.Context, crd *meta.CRD) error {
	if !meta.Version(crd, meta.StorageVersion(crd)).Served {
		return nil
	}
	return st.persist(ctx, nil, func() error {
		_, err := st.c.Metadata.Resource(kube.Resource(crd, meta.StorageVersion(crd))).List(ctx, metav1.ListOptions{Limit: kube.PageSize})
		return err
	})
}

// setSpec replaces a CRD's spec with what next makes of the current one, and
// waits until that is in force. An apply would not do: it cannot remove a
// conversion in which an injector owns a field.
func (st *step) setSpec(ctx context.Context, item *tracked, next func(*unstructured.Unstructured, *meta.CRD) (*meta.CRD, error)) error {
	var written *unstructured.Unstructured
	err := onConflict(ctx, func() error {
		live, crd, err := st.freeCRD(ctx, item)
		if err != nil {
			return err
		}
		if crd, err = next(live, crd); err != nil {
			return err
		}
		if live.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&crd.Spec); err != nil {
			return err
		}
		written, err = st.replace(ctx, item, live)
		return err
	})
	if err != nil {
		return err
	}
	if item.Result.Object = written; !st.OwnsCRDs {
		if err := st.handBack(ctx, item); err != nil {
			return err
		}
	}
	crd, err := crdschema.Parse(written)
	if err != nil || !meta.Established(crd) {
		return err
	}
	return st.c.AwaitCRD(ctx, crd)
}

// handBack leaves a CRD's fields with its installer, whose next apply would otherwise meet a conflict.
func (st *step) handBack(ctx context.Context, item *tracked) error {
	return onConflict(ctx, func() error {
		live, _, err := st.freeCRD(ctx, item)
		if err != nil {
			return err
		}
		if entries, changed := fields.HandBack(live); changed {
			_, err = st.patch(ctx, item, live, kube.MetadataPatch{ManagedFields: &entries}, meta.Manager)
		}
		return err
	})
}

// guard scans the stored objects once more, since they may have been written
// after the plan, and backs them up before a loss that the user accepts. With
// ahead, the release's own objects are judged as they will be.
func (st *step) guard(ctx context.Context, item *tracked, live, next *meta.CRD, ahead bool) error {
	if !meta.Established(live) || !crdschema.Compare(live, next).Narrows() {
		return nil
	}
	options := scan.Options{
		OnProgress: func(done int) { st.counted("scanning", done, item.Upgrade.Objects) },
		Project: func(object *unstructured.Unstructured) *unstructured.Unstructured {
			if st.Forecast.Deletes(object.GetUID()) {
				return nil
			}
			return object
		},
	}
	if ahead {
		options.Project, options.Rewrites = st.Forecast.Projection(&item.Item), item.Upgrade.Rewrites
	}
	var report scan.Report
	err := st.persist(ctx, nil, func() (err error) {
		report, err = scan.Run(ctx, st.c, crdschema.WithOldDefaults(live, item.Upgrade.Live), next, options)
		return err
	})
	if err != nil {
		return err
	}
	findings := st.AcceptLosses(&item.Item, report.Findings)
	if findings.Refused() {
		return refusals(findings)
	}
	if model.Lossy(findings) {
		return st.backUpLoss(ctx, item.Ref.Name, "a change to the CRD that loses data")
	}
	return nil
}

func refusals(findings plan.Findings) (f failure) {
	for _, finding := range findings {
		if finding.Severity == plan.Error {
			f = append(f, finding)
		}
	}
	return f
}
