package rollout

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// guardConversion keeps a stage of a CRD's route from costing a value that its conversion webhook drops. It comes before the stage's write.
func (st *step) guardConversion(ctx context.Context, item *tracked, stage model.Stage) error {
	switch {
	case stage.Action == plan.Widen && item.StartsConverting():
		// A new controller may write objects through the new version as soon as it starts, which is before its webhook can be checked.
		return st.backUpKind(ctx, item.Ref.Name, "a conversion webhook that has not run yet")
	case stage.Action == plan.MoveStorage && meta.Converter(stage.CRD) != nil:
		return st.checkBeforeMove(ctx, item, stage.CRD)
	}
	return nil
}

// checkBeforeMove makes the round trip while a loss can still be avoided. Once the storage version has moved, any write makes it final.
func (st *step) checkBeforeMove(ctx context.Context, item *tracked, next *meta.CRD) error {
	findings, err := st.roundTrip(ctx, item, meta.StorageVersion(next))
	if errors.Is(err, migrate.ErrNoRoundTrip) {
		findings, err = st.tryStorage(ctx, item, next)
	}
	if err != nil || len(findings) == 0 {
		return err
	}
	if findings.Refused() {
		return refusals(findings)
	}
	for _, f := range findings {
		st.note(f)
	}
	return st.backUpKind(ctx, item.Ref.Name, "a conversion that loses data")
}

// tryStorage is for a webhook that only the API server can call, which converts only to the storage version.
// It backs the objects up, moves the storage version, makes the round trip in a dry run, and moves back unless that passes.
func (st *step) tryStorage(ctx context.Context, item *tracked, next *meta.CRD) (plan.Findings, error) {
	_, live, err := st.freeCRD(ctx, item)
	if err != nil {
		return nil, err
	}
	if err := st.guard(ctx, item, live, next, true); err != nil {
		return nil, err
	}
	if err := st.backUpKind(ctx, item.Ref.Name, "a move of the storage version"); err != nil {
		return nil, err
	}
	if err := st.storeIn(ctx, item, meta.StorageVersion(next)); err != nil {
		return nil, err
	}
	findings, err := st.roundTrip(ctx, item, meta.StorageVersion(next))
	if err == nil && !findings.Refused() {
		return findings, nil
	}
	// The storage version moves back even if the run has been interrupted.
	undoing, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestLimit)
	defer cancel()
	return findings, errors.Join(err, st.storeIn(undoing, item, meta.StorageVersion(live)))
}

func (st *step) storeIn(ctx context.Context, item *tracked, version string) error {
	return st.setSpec(ctx, item, func(_ *unstructured.Unstructured, crd *meta.CRD) (*meta.CRD, error) {
		for i := range crd.Spec.Versions {
			crd.Spec.Versions[i].Storage = crd.Spec.Versions[i].Name == version
		}
		return crd, nil
	})
}

func (st *step) roundTrip(ctx context.Context, item *tracked, version string) (findings plan.Findings, _ error) {
	_, live, err := st.freeCRD(ctx, item)
	if err != nil || !meta.Established(live) {
		return nil, err
	}
	options := migrate.RoundTripOptions{Project: st.Forecast.Retained(live), OnObject: st.advance}
	if item.StartsConverting() {
		options.EachSaved = st.eachSaved
	}
	err = st.persist(ctx, nil, func() (err error) {
		findings, err = migrate.RoundTrip(ctx, st.c, live, version, options)
		return err
	})
	return st.AcceptLosses(&item.Item, findings), err
}

// eachSaved calls fn with each object of the backups that the run has made so far.
func (st *step) eachSaved(ctx context.Context, fn func(*unstructured.Unstructured) error) error {
	st.mu.Lock()
	locations := slices.Clone(st.outcome.Backups)
	st.mu.Unlock()
	for _, location := range locations {
		saved, err := st.openBackup(ctx, location)
		if err != nil {
			return err
		}
		if err := saved.Each(ctx, fn); err != nil {
			return err
		}
	}
	return nil
}

func (st *step) openBackup(ctx context.Context, location string) (*backup.Backup, error) {
	if st.BackupDir != "" {
		return backup.OpenFile(ctx, location)
	}
	namespace, name, _ := strings.Cut(location, "/")
	return backup.Open(ctx, st.c, namespace, name)
}

// serveStored serves those of the given versions that objects may be stored in, if a webhook converts them.
// Only a read through its own version shows all of an object, to the round trip and to the backup.
func (st *step) serveStored(ctx context.Context, item *tracked, live *meta.CRD, versions []string) error {
	hidden := slices.DeleteFunc(meta.OutdatedVersions(live), func(name string) bool {
		version := meta.Version(live, name)
		return version == nil || version.Served || !slices.Contains(versions, name)
	})
	if len(hidden) == 0 || meta.Converter(live) == nil {
		return nil
	}
	return st.setSpec(ctx, item, func(_ *unstructured.Unstructured, crd *meta.CRD) (*meta.CRD, error) {
		for i := range crd.Spec.Versions {
			version := &crd.Spec.Versions[i]
			version.Served = version.Served || slices.Contains(hidden, version.Name)
		}
		return crd, nil
	})
}
