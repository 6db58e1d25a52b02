package planner

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// A bridge lets stored custom resources stay valid until the run has changed them. A CRD that has none needs no bridge, and
// takes one write in place of two. Each write of a large CRD, and each dry run, keeps the API server busy for up to a second.

// MayNarrowAtOnce returns the CRDs that need no stages if they have no custom resources.
func MayNarrowAtOnce(d *model.Decisions) []*model.Item {
	if !d.OwnsCRDs || d.MustFinish || d.InStack {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.Items), func(item *model.Item) bool { return !onlyTightens(item) })
}

// onlyTightens reports whether a CRD narrows by validation alone. A dropped field needs
// a write fence, and a change of versions or conversion has to follow the controller.
func onlyTightens(item *model.Item) bool {
	const widenAndNarrow = 2
	if item.Upgrade == nil || len(item.Upgrade.Stages) != widenAndNarrow || !meta.Established(item.Upgrade.Live) {
		return false
	}
	live, target := item.Upgrade.Live, item.FinalCRD
	converts := meta.ConversionWebhook(live) != nil || meta.ConversionWebhook(target) != nil
	stopsBeingServed := func(version crdVersion) bool { return version.Served && !meta.Version(target, version.Name).Served }
	if converts || live.Spec.PreserveUnknownFields || slices.ContainsFunc(live.Spec.Versions, stopsBeingServed) {
		return false
	}
	return len(crdschema.Losses(live, target)) == 0
}

// NarrowAtOnce takes the stages from those of the CRDs that are empty. With a saved plan it takes them where that
// plan has none, so that a custom resource more or less does not make it stale. The scans still see every object.
func NarrowAtOnce(before *model.Decisions, crds []*model.Item, empty sets.Set[bundle.Ref]) *model.Decisions {
	d := amend(before)
	for _, crd := range crds {
		atOnce := empty.Has(crd.Ref)
		if d.Reviewed != nil {
			atOnce = slices.ContainsFunc(d.Reviewed.Steps, func(step plan.Step) bool { return step.ID == stepID("apply", crd.Ref) })
		}
		if atOnce {
			upgrade := d.ByRef[crd.Ref].Upgrade
			upgrade.Stages, upgrade.NarrowsAtOnce = nil, true
		}
	}
	return d
}
