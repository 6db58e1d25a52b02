package planner

import (
	"fmt"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

type version = apiextensionsv1.CustomResourceDefinitionVersion

// setRoute lays out the stages from a live CRD to the item's target.
func setRoute(d *model.Decisions, item *model.Item, live *meta.CRD, diff crdschema.Diff) {
	target := item.Target
	r := &model.CRDUpgrade{Live: live, Diff: diff}
	item.Upgrade, item.Notes = r, describe(diff)
	if !diff.Narrows() {
		if fence.SignOf(item.Live) != "" {
			item.Notes = append(item.Notes, liftsFence)
		}
		return
	}
	bridge, err := crdschema.Bridge(live, target)
	if err != nil {
		report(d, item.Finding(plan.Error, code.InvalidObject, err.Error(), "Correct the CRD"))
		return
	}
	storage := meta.StorageVersion(target)
	losesConverter := meta.Converter(live) != nil && meta.Converter(target) == nil
	for _, v := range live.Spec.Versions {
		if meta.Version(target, v.Name) == nil {
			r.Dropped = append(r.Dropped, v.Name)
		}
	}
	r.Rewrites = crdschema.Rewrites(live, target)
	migrates := len(r.Dropped) > 0 || losesConverter || r.Rewrites
	r.Early = migrates && model.ConvertsTo(live, storage) && !bridgesToNewConverter(d, item, live)
	if !r.Early {
		bridge.Spec.Conversion = target.Spec.Conversion
	}

	add := func(action plan.Action) { r.Stages = append(r.Stages, model.Stage{Action: action, CRD: bridge}) }
	add(plan.Widen)
	if storage != meta.StorageVersion(live) {
		bridge = bridge.DeepCopy()
		for i := range bridge.Spec.Versions {
			bridge.Spec.Versions[i].Storage = bridge.Spec.Versions[i].Name == storage
		}
		add(plan.MoveStorage)
	}
	if migrates {
		bridge = withVersionsOf(target, bridge)
		add(plan.Migrate)
	}
	bridge = target
	add(plan.Narrow)
}

// bridgesToNewConverter reports whether live is the bridge of an unfinished run, and so
// names a conversion that only the target's controller is known to make.
func bridgesToNewConverter(d *model.Decisions, item *model.Item, live *meta.CRD) bool {
	before := beforeUnfinished(d, item)
	return before != nil && meta.Converter(item.Target) != nil && !model.ConvertsTo(before, meta.StorageVersion(item.Target)) &&
		!slices.ContainsFunc(live.Spec.Versions, func(v version) bool {
			return meta.Version(before, v.Name) == nil && meta.Version(item.Target, v.Name) == nil
		})
}

// beforeUnfinished returns a CRD as it was before the runs that have not succeeded, or nil if there are none.
func beforeUnfinished(d *model.Decisions, item *model.Item) *meta.CRD {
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

// withVersionsOf returns a CRD with target's versions and conversion, and wide's schemas.
func withVersionsOf(target, wide *meta.CRD) *meta.CRD {
	result := wide.DeepCopy()
	result.Spec.Conversion = target.Spec.Conversion
	result.Spec.Versions = slices.DeleteFunc(result.Spec.Versions, func(v version) bool { return meta.Version(target, v.Name) == nil })
	for i := range result.Spec.Versions {
		result.Spec.Versions[i].Storage = result.Spec.Versions[i].Name == meta.StorageVersion(target)
	}
	return result
}

// stayWide gives up narrowing a CRD on the way back from a failure, because
// objects have come to use what only the new form has.
func stayWide(d *model.Decisions, item *model.Item, reasons plan.Findings) error {
	live := item.Upgrade.Live
	wide, err := crdschema.Bridge(live, item.Target)
	if err != nil {
		return err
	}
	if meta.Converter(live) != nil {
		// The controller that comes back cannot convert the new versions, so those must go all the same.
		wide = withVersionsOf(item.Target, wide)
	}
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&wide.Spec)
	if err != nil {
		return err
	}
	item.Body = withoutSpec(item.Body)
	item.Body.Object["spec"] = spec
	item.Target, item.Differs = wide, true
	setRoute(d, item, live, crdschema.Compare(live, wide))

	f := item.Finding(plan.Warning, code.CRDStaysWide, "stays wide, because going back to its old form would lose data",
		"Change those objects, and apply again to narrow it")
	for _, reason := range reasons {
		f.Details, f.Affected = append(f.Details, reason.Summary), append(f.Affected, reason.Affected...)
	}
	slices.SortFunc(f.Affected, bundle.Ref.Compare)
	f.Affected = slices.Compact(f.Affected)
	f.Details, f.Affected = tally.Lines(f.Details), tally.First(f.Affected)
	report(d, f)
	return nil
}

func stageNotes(item *model.Item, stage model.Stage) []string {
	r := item.Upgrade
	switch stage.Action {
	case plan.Widen:
		notes := describe(part(r.Diff, func(c crdschema.Change) bool { return c.Effect < crdschema.Narrows }))
		if r.Lossy && r.Stages[len(r.Stages)-1].Action != plan.Narrow {
			notes = append(notes, "stored objects are backed up first")
		}
		for _, field := range tally.Lines(fence.Fields(r.Fence.Losses)) {
			notes = append(notes, "writes are refused until the CRD is narrowed: "+field)
		}
		return notes
	case plan.MoveStorage:
		return []string{fmt.Sprintf("%s -> %s", meta.StorageVersion(r.Live), meta.StorageVersion(stage.CRD))}
	case plan.Migrate:
		var notes []string
		if r.Rewrites {
			notes = append(notes, "stored objects are backed up, and rewritten in "+meta.StorageVersion(stage.CRD))
		}
		for _, dropped := range r.Dropped {
			notes = append(notes, "- "+dropped)
		}
		return notes
	}
	// The stages before tell of the versions.
	notes := describe(part(r.Diff, func(c crdschema.Change) bool {
		return c.Effect >= crdschema.Narrows && !slices.Contains(r.Dropped, c.Version) && !c.MovesStorage
	}))
	if r.Lossy {
		notes = append(notes, "stored objects are backed up first")
	}
	return notes
}

func part(diff crdschema.Diff, keep func(crdschema.Change) bool) crdschema.Diff {
	return crdschema.Diff{Changes: slices.DeleteFunc(slices.Clone(diff.Changes), func(c crdschema.Change) bool { return !keep(c) })}
}
