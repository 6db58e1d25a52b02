package planner

import (
	"slices"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// narrowsAtOnce reports whether a CRD that narrows needs no stages. A bridge keeps the stored custom resources valid until the
// run has changed them, so a CRD that has none needs none. That halves its writes and dry runs, each of which keeps
// the API server busy for up to a second if the CRD is large. The scans still see any custom resource that appears.
func narrowsAtOnce(d *model.Decisions, item *model.Item, live *meta.CRD) bool {
	unused := item.Empty
	if d.Reviewed != nil {
		// The run follows the saved plan, so that a custom resource more or less does not make that stale.
		unused = slices.ContainsFunc(d.Reviewed.Steps, func(step plan.Step) bool { return step.ID == stepID("apply", item.Ref) })
	}
	return unused && d.MayNarrowAtOnce() && onlyTightens(live, item.FinalCRD)
}

// onlyTightens reports whether a CRD narrows by validation alone. A dropped field needs
// a write fence, and a change of versions or conversion has to follow the controller.
func onlyTightens(live, target *meta.CRD) bool {
	goes := func(version crdVersion) bool {
		next := meta.Version(target, version.Name)
		return next == nil || next.Served != version.Served || next.Storage != version.Storage
	}
	converts := meta.ConversionWebhook(live) != nil || meta.ConversionWebhook(target) != nil
	if converts || live.Spec.PreserveUnknownFields || slices.ContainsFunc(live.Spec.Versions, goes) {
		return false
	}
	return !crdschema.Rewrites(live, target) && len(crdschema.Losses(live, target)) == 0
}
