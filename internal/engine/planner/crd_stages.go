package planner

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

type crdVersion = apiextensionsv1.CustomResourceDefinitionVersion

// planUpgrade lays out the stages from a live CRD to the item's target. One that only widens, or narrows at once, needs none. Else:
//
//	widen         The CRD becomes a bridge, which accepts the objects of both forms.
//	move-storage  The bridge gets the target's storage version, if that is another.
//	migrate       The stored objects are rewritten, and the versions that the target lacks are dropped.
//	narrow        The CRD becomes the target.
func planUpgrade(d *model.Decisions, item *model.Item, live *meta.CRD, diff crdschema.Diff) {
	target := item.FinalCRD
	upgrade := &model.CRDUpgrade{Live: live, Diff: diff}
	item.Upgrade, item.Notes = upgrade, nil
	if !diff.Narrows() {
		if hasFence(item.Live) {
			item.Notes = append(item.Notes, fenceLiftedNote)
		}
		return
	}
	if narrowsAtOnce(d, item, live) {
		upgrade.NarrowsAtOnce = true
		return
	}
	route, err := crdschema.NewRoute(live, target, !isBridgeToNewWebhook(d, item, live))
	if err != nil {
		report(d, item.Finding(plan.Error, code.InvalidObject, err.Error(), "Correct the CRD"))
		return
	}
	upgrade.Dropped, upgrade.Rewrites, upgrade.Early = route.Dropped, route.Rewrites, route.Early
	stages := []model.Stage{
		{Action: plan.Widen, CRD: route.Wide},
		{Action: plan.MoveStorage, CRD: route.Moved},
		{Action: plan.Migrate, CRD: route.Migrated},
		{Action: plan.Narrow, CRD: target},
	}
	upgrade.Stages = slices.DeleteFunc(stages, func(stage model.Stage) bool { return stage.CRD == nil })
}

// isBridgeToNewWebhook reports whether a live CRD is the bridge that an unfinished run has left. Such a CRD has the new
// version and a conversion webhook, but the controller that runs may still be the old one, which cannot convert to that version.
func isBridgeToNewWebhook(d *model.Decisions, item *model.Item, live *meta.CRD) bool {
	if meta.ConversionWebhook(live) == nil || meta.ConversionWebhook(item.FinalCRD) == nil {
		return false
	}
	before := crdBeforeUnfinishedRuns(d, item)
	if before == nil || model.ConvertsTo(before, meta.StorageVersion(item.FinalCRD)) {
		return false
	}
	isInNeitherForm := func(version crdVersion) bool {
		return meta.Version(before, version.Name) == nil && meta.Version(item.FinalCRD, version.Name) == nil
	}
	return !slices.ContainsFunc(live.Spec.Versions, isInNeitherForm)
}

// crdBeforeUnfinishedRuns returns a CRD as it was before the runs that have not succeeded, or nil if there are none.
func crdBeforeUnfinishedRuns(d *model.Decisions, item *model.Item) *meta.CRD {
	object := d.Originals[item.Ref]
	if d.LastGood != nil {
		if i := slices.IndexFunc(d.LastGood.Objects, func(o bundle.Object) bool { return o.Ref() == item.Ref }); i >= 0 {
			object = d.LastGood.Objects[i].Unstructured
		}
	}
	if object == nil {
		return nil
	}
	before, err := crdschema.Parse(object)
	if err != nil {
		return nil
	}
	return before
}

// keepCRDWide gives up narrowing a CRD in an automatic rollback, because custom
// resources have come to use what only the failed revision's schema has. The losses are the scan's findings.
func keepCRDWide(d *model.Decisions, item *model.Item, losses plan.Findings) error {
	live := item.Upgrade.Live
	wide, err := crdschema.Bridge(live, item.FinalCRD)
	if err != nil {
		return err
	}
	if meta.ConversionWebhook(live) != nil {
		// The controller that the rollback restores cannot convert the new versions, so those must go all the same.
		wide = crdschema.WithVersionsOf(item.FinalCRD, wide)
	}
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&crdschema.Storable(wide).Spec)
	if err != nil {
		return err
	}
	item.Body = withoutSpec(item.Body)
	item.Body.Object["spec"] = spec
	item.FinalCRD, item.Differs = wide, true
	planUpgrade(d, item, live, crdschema.Compare(live, wide))

	f := item.Finding(plan.Warning, code.CRDStaysWide, "stays wide, because rolling back to its old form would lose data",
		"Change those objects, and apply again to narrow it")
	for _, loss := range losses {
		f.Details = append(f.Details, loss.Summary)
		f.Affected = append(f.Affected, loss.Affected...)
	}
	f.Details, f.Affected = tally.Lines(f.Details), tally.First(sortedRefs(f.Affected))
	report(d, f)
	return nil
}
