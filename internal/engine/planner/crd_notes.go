package planner

import (
	"fmt"
	"slices"

	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// describeDiff lists the first few of a CRD's changes for a finding, those that narrow first.
func describeDiff(diff crdschema.Diff) []string {
	major, minor := schemaLines(diff.Changes)
	return tally.Lines(slices.Concat(major, minor))
}

// schemaLines has one line for each change, with all the versions that it applies to. What is removed comes first, and then
// what narrows otherwise.
func schemaLines(changes []crdschema.Change) (major, minor []string) {
	rank := func(c crdschema.Change) int {
		return slices.Index([]bool{c.Removes, c.Tightens(), c.Effect >= crdschema.Narrows, true}, true)
	}
	var distinct []crdschema.Change
	moreVersions := map[crdschema.Change][]string{}
	inAnyVersion := func(c crdschema.Change) crdschema.Change {
		c.Version = ""
		return c
	}
	for _, c := range changes {
		if versions, seen := moreVersions[inAnyVersion(c)]; seen {
			moreVersions[inAnyVersion(c)] = append(versions, c.Version)
		} else {
			moreVersions[inAnyVersion(c)], distinct = nil, append(distinct, c)
		}
	}
	slices.SortStableFunc(distinct, func(a, b crdschema.Change) int { return rank(a) - rank(b) })
	for _, c := range distinct {
		line := c.Line(moreVersions[inAnyVersion(c)]...)
		if c.Minor {
			minor = append(minor, line)
		} else {
			major = append(major, line)
		}
	}
	return major, minor
}

// describeSchema adds the changes to a CRD's spec to a step's notes.
func describeSchema(step *plan.Step, changes []crdschema.Change) {
	major, minor := schemaLines(changes)
	step.Notes, step.MinorNotes = slices.Concat(major, step.Notes, minor), len(minor)
}

// describeStage describes one stage of a CRD's upgrade for the plan.
func describeStage(step *plan.Step, upgrade *model.CRDUpgrade, stage model.Stage) {
	switch stage.Action {
	case plan.Widen:
		step.Notes = widenNotes(upgrade)
		describeSchema(step, changesWhere(upgrade, func(change crdschema.Change) bool { return change.Effect < crdschema.Narrows }))
	case plan.MoveStorage:
		step.Notes = []string{fmt.Sprintf("%s -> %s", meta.StorageVersion(upgrade.Live), meta.StorageVersion(stage.CRD))}
	case plan.Migrate:
		step.Notes = migrateNotes(upgrade, stage)
	default:
		if upgrade.Lossy {
			step.Notes = []string{backupNote}
		}
		describeSchema(step, changesWhere(upgrade, func(change crdschema.Change) bool {
			shownByEarlierStage := change.MovesStorage || slices.Contains(upgrade.Dropped, change.Version)
			return change.Effect >= crdschema.Narrows && !shownByEarlierStage
		}))
	}
}

const backupNote = "stored objects are backed up first"

func widenNotes(upgrade *model.CRDUpgrade) (notes []string) {
	narrowsInThisRun := upgrade.Stages[len(upgrade.Stages)-1].Action == plan.Narrow
	if upgrade.Lossy && !narrowsInThisRun {
		notes = append(notes, backupNote)
	}
	for _, field := range fence.Fields(upgrade.Fence.Losses) {
		notes = append(notes, "writes are refused until the CRD is narrowed: "+field)
	}
	return notes
}

func migrateNotes(upgrade *model.CRDUpgrade, stage model.Stage) (notes []string) {
	if upgrade.Rewrites {
		notes = append(notes, "stored objects are backed up, and rewritten in "+meta.StorageVersion(stage.CRD))
	}
	for _, dropped := range upgrade.Dropped {
		notes = append(notes, "- "+dropped)
	}
	return notes
}

func changesWhere(upgrade *model.CRDUpgrade, selected func(crdschema.Change) bool) []crdschema.Change {
	return slices.DeleteFunc(slices.Clone(upgrade.Diff.Changes), func(change crdschema.Change) bool { return !selected(change) })
}
