package planner

import (
	"cmp"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// undecided sets each desired item beside what was observed of it, with no action yet.
func undecided(desired *model.Desired, observed *model.Observed) *model.Decisions {
	items := make([]model.Item, len(desired.Items))
	for i, desiredItem := range desired.Items {
		item := model.Item{DesiredItem: *desiredItem, Observation: observed.Objects[desiredItem.Ref]}
		item.Version = cmp.Or(item.ReadVersion, item.Version)
		item.Action, item.FinalCRD, item.BeforeFailedRun = plan.None, item.CRD, desired.BeforeFailedRuns[item.Ref]
		original := desired.Originals[item.Ref]
		if item.Reverts {
			item.Original = original
		}
		item.ResumesAdoption = meta.IsCRD(item.Ref) && original != nil && !desired.RollsBack
		items[i] = item
	}
	d := &model.Decisions{Desired: desired, Observed: observed, Findings: slices.Concat(desired.Findings, observed.Findings)}
	setItems(d, items)
	return d
}

// amend returns a copy of some decisions that the planner may change. The copy shares the
// objects and the lists in its items with the original, so a change must replace those, and never edit them.
func amend(before *model.Decisions) *model.Decisions {
	d := *before
	d.Findings = slices.Clone(before.Findings)
	d.Removal.Deleted = before.Removal.Deleted.Clone()
	items := make([]model.Item, len(before.Items))
	for i, item := range before.Items {
		items[i] = *item
		if item.Upgrade != nil {
			items[i].Upgrade = new(*item.Upgrade)
		}
	}
	setItems(&d, items)
	return &d
}

func setItems(d *model.Decisions, items []model.Item) {
	d.Items, d.ByRef = make([]*model.Item, len(items)), make(map[bundle.Ref]*model.Item, len(items))
	for i := range items {
		d.Items[i], d.ByRef[items[i].Ref] = &items[i], &items[i]
	}
}

func report(d *model.Decisions, findings ...plan.Finding) {
	d.Findings = append(d.Findings, findings...)
}
