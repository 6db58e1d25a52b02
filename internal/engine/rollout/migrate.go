package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// migrateStage empties the versions that a stage takes away, of objects and of field owners.
func (st *step) migrateStage(ctx context.Context, item *tracked, stage model.Stage) error {
	_, live, err := st.freeCRD(ctx, item)
	if err != nil {
		return err
	}
	if err := st.guard(ctx, item, live, stage.CRD, item.Upgrade.Early); err != nil {
		return err
	}
	return st.retire(ctx, item, live, item.Upgrade.Dropped, item.Upgrade.Rewrites || storesAny(live, item.Upgrade.Dropped))
}

func storesAny(crd *meta.CRD, versions []string) bool {
	return slices.ContainsFunc(crd.Status.StoredVersions, func(v string) bool { return slices.Contains(versions, v) })
}

// retire rewrites a CRD's objects in its storage version, if asked to, and stops serving the given versions.
func (st *step) retire(ctx context.Context, item *tracked, live *meta.CRD, versions []string, rewrite bool) error {
	if err := st.serveStored(ctx, item, live, versions); err != nil {
		return err
	}
	name := item.Ref.Name
	options := migrate.Options{
		OnProgress:    func(done, total int) { st.touch(item); st.counted("rewriting", done, total) },
		BeforeRewrite: func(ctx context.Context) error { return st.backUpKind(ctx, name, "a rewrite of the stored objects") },
		OnFinding:     st.note,
		AcceptLoss:    st.Allows(code.RewriteLoses, item.Ref),
		Project:       st.Forecast.Retained(live),
	}
	if rewrite {
		if err := st.migrating(ctx, func() error { _, err := migrate.Run(ctx, st.c, name, options); return err }); err != nil {
			return err
		}
	}
	if len(versions) == 0 {
		return nil
	}
	// While a version is served, any write through it leaves an owner in that version.
	if err := st.serveStorage(ctx, item, versions...); err != nil {
		return err
	}
	return st.migrating(ctx, func() error { return migrate.Retire(ctx, st.c, name, versions, options) })
}

// serveStorage has a CRD serve its storage version, and none of the given others.
func (st *step) serveStorage(ctx context.Context, item *tracked, without ...string) error {
	return st.setSpec(ctx, item, func(_ *unstructured.Unstructured, crd *meta.CRD) (*meta.CRD, error) {
		for i := range crd.Spec.Versions {
			v := &crd.Spec.Versions[i]
			v.Served = v.Storage || v.Served && !slices.Contains(without, v.Name)
		}
		return crd, nil
	})
}

// anyCRD returns an object for a CRD that need not be the release's.
func anyCRD(name string) *tracked {
	ref, resource := meta.CRDRef(name), meta.CRDs()
	return unmanaged(ref, catalog.Kind{GroupKind: ref.GroupKind(), Plural: resource.Resource, Versions: []string{resource.Version}})
}

func (st *step) migrating(ctx context.Context, run func() error) error {
	return st.persist(ctx, nil, func() error {
		err := run()
		if refused := (*migrate.Error)(nil); errors.As(err, &refused) && !kube.WebhookDown(err) && ctx.Err() == nil {
			return failure(refused.Findings)
		}
		return err
	})
}

// detach makes a CRD work with no conversion webhook. Setting the strategy to
// None alone would have objects read in a shape that they are not stored in.
func (st *step) detach(ctx context.Context, crd *meta.CRD) error {
	item := anyCRD(crd.Name)
	_, live, err := st.freeCRD(ctx, item)
	if err != nil {
		return err
	}
	var others []string
	for _, v := range live.Spec.Versions {
		if !v.Storage {
			others = append(others, v.Name)
		}
	}
	if err := st.retire(ctx, item, live, others, true); err != nil {
		return err
	}
	return st.setSpec(ctx, item, func(_ *unstructured.Unstructured, crd *meta.CRD) (*meta.CRD, error) {
		crd.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
		return crd, nil
	})
}

// counted reports the progress of work on many objects.
func (st *step) counted(doing string, done, total int) {
	const reports = 50
	if st.advance(); done > 0 && (done >= total || done%max(1, total/reports) == 0) {
		st.waiting(fmt.Sprintf("%s: %d of %d", doing, done, max(done, total)), doing)
	}
}
