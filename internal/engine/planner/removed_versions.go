package planner

import (
	"slices"

	"dunnage.dev/dunnage/internal/crd/versions"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// RemovedVersions returns the kinds for which owner references may name a version that is not served after the run.
func RemovedVersions(d *model.Decisions) []versions.Removal {
	var found []*versions.Removal
	byCRD := map[string]*versions.Removal{}
	for _, item := range d.Items {
		if removal := versionsRemovedByUpgrade(d, item); removal != nil {
			found = append(found, removal)
			byCRD[item.Ref.Name] = removal
		}
	}
	survives := func(object catalog.Object) bool { return !d.Removal.Deleted.Has(object.GetUID()) }
	for _, kind := range d.Removal.ByKind {
		removal := byCRD[kind.CRD.Name]
		if removal == nil {
			removal = versionsRemovedByDetach(d, kind)
			if removal == nil {
				continue
			}
			found = append(found, removal)
		}
		if !d.Orphans() {
			removal.Deleted = slices.DeleteFunc(slices.Clone(kind.Objects), survives)
		}
	}
	removals := make([]versions.Removal, len(found))
	for i, removal := range found {
		removals[i] = *removal
	}
	return removals
}

// versionsRemovedByUpgrade returns the versions that a CRD's upgrade stops serving, or nil if there are none.
func versionsRemovedByUpgrade(d *model.Decisions, item *model.Item) *versions.Removal {
	upgrade := item.Upgrade
	if upgrade == nil || !meta.Established(upgrade.Live) {
		return nil
	}
	live, target := catalog.OfCRD(upgrade.Live), catalog.OfCRD(item.FinalCRD)
	named := slices.Clone(live.Versions)
	if before := crdBeforeUnfinishedRuns(d, item); before != nil {
		// An unfinished run may have removed a version already, and the controller may have written references to it since.
		named = append(named, slices.DeleteFunc(catalog.OfCRD(before).Versions, live.Serves)...)
	}
	removal := &versions.Removal{Kind: target, Versions: slices.DeleteFunc(named, target.Serves)}
	if len(removal.Versions) == 0 {
		return nil
	}
	migrates := slices.ContainsFunc(upgrade.Stages, func(stage model.Stage) bool { return stage.Action == plan.Migrate })
	if !d.OnlyWidens || migrates {
		removal.Early = upgrade.Early
		return removal
	}
	if !installerReapplies(d, item) {
		return nil // The second phase removes the versions, and moves the references then.
	}
	// The installer removes the versions, and may roll back. So the references move to a version that both forms serve, if there is one.
	served := removal.Kind.Versions
	if i := slices.IndexFunc(served, live.Serves); i > 0 {
		served[0], served[i] = served[i], served[0]
	}
	removal.Elsewhere = true
	return removal
}

// versionsRemovedByDetach returns the versions that a CRD stops serving when it loses its conversion webhook, or nil if there are none.
func versionsRemovedByDetach(d *model.Decisions, kind *model.KindRemoval) *versions.Removal {
	removal := &versions.Removal{Kind: catalog.OfCRD(kind.CRD), Outlived: kind.Remaining > 0}
	// A run that did not finish may have detached the CRD, and left running a controller that writes the old references back.
	latest := d.Record.Latest()
	resumesRun := latest != nil && latest.State != plan.Succeeded && !d.MustFinish
	mayBeDetachedAlready := resumesRun && d.Removal.Services.Len() > 0 && removal.Outlived
	if !kind.Detach && !mayBeDetachedAlready {
		return nil
	}
	if kind.Detach {
		storage := meta.StorageVersion(kind.CRD)
		removal.Pending = !removal.Kind.Serves(storage)
		removal.Kind.Versions = []string{storage}
	}
	for _, version := range kind.CRD.Spec.Versions {
		if !removal.Kind.Serves(version.Name) {
			removal.Versions = append(removal.Versions, version.Name)
		}
	}
	if len(removal.Versions) == 0 || len(kind.Objects) == 0 {
		return nil
	}
	return removal
}
