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

// describeDiff lists a CRD's changes, those that narrow first. Cosmetic changes are only counted if there are many.
func describeDiff(diff crdschema.Diff) []string {
	const maxCosmetic = 3
	var narrowing, widening, cosmetic []string
	for _, change := range diff.Changes {
		text := change.Text
		if change.Version != "" && change.Field != "" {
			text += " (" + change.Version + ")"
		}
		switch change.Effect {
		case crdschema.Cosmetic:
			cosmetic = append(cosmetic, text)
		case crdschema.Widens:
			widening = append(widening, text)
		default:
			narrowing = append(narrowing, text)
		}
	}
	if len(cosmetic) > maxCosmetic {
		cosmetic = []string{fmt.Sprintf("%d changes to descriptions, columns and the like", len(cosmetic))}
	}
	return append(tally.Lines(slices.Concat(narrowing, widening)), cosmetic...)
}

// stageNotes describes one stage of a CRD's upgrade for the plan.
func stageNotes(upgrade *model.CRDUpgrade, stage model.Stage) []string {
	switch stage.Action {
	case plan.Widen:
		return widenNotes(upgrade)
	case plan.MoveStorage:
		return []string{fmt.Sprintf("%s -> %s", meta.StorageVersion(upgrade.Live), meta.StorageVersion(stage.CRD))}
	case plan.Migrate:
		return migrateNotes(upgrade, stage)
	}
	return narrowNotes(upgrade)
}

const backupNote = "stored objects are backed up first"

func widenNotes(upgrade *model.CRDUpgrade) []string {
	notes := describeSome(upgrade.Diff, func(change crdschema.Change) bool { return change.Effect < crdschema.Narrows })
	narrowsInThisRun := upgrade.Stages[len(upgrade.Stages)-1].Action == plan.Narrow
	if upgrade.Lossy && !narrowsInThisRun {
		notes = append(notes, backupNote)
	}
	for _, field := range tally.Lines(fence.Fields(upgrade.Fence.Losses)) {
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

func narrowNotes(upgrade *model.CRDUpgrade) []string {
	notes := describeSome(upgrade.Diff, func(change crdschema.Change) bool {
		shownByEarlierStage := change.MovesStorage || slices.Contains(upgrade.Dropped, change.Version)
		return change.Effect >= crdschema.Narrows && !shownByEarlierStage
	})
	if upgrade.Lossy {
		notes = append(notes, backupNote)
	}
	return notes
}

func describeSome(diff crdschema.Diff, selected func(crdschema.Change) bool) []string {
	changes := slices.DeleteFunc(slices.Clone(diff.Changes), func(change crdschema.Change) bool { return !selected(change) })
	return describeDiff(crdschema.Diff{Changes: changes})
}
