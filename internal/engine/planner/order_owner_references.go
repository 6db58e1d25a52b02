package planner

import (
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/crd/versions"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// ownerReferencesBeforeEarlyMigration moves owner references before the migrations that cannot wait for the new controller.
func ownerReferencesBeforeEarlyMigration(o *orderer) {
	removals := o.versionRemovals(isEarly)
	for _, id := range o.addReferenceMove("early", removals, noRemoval) {
		for _, removal := range removals {
			crd := meta.CRDRef(removal.Kind.CRDName())
			o.Hard(id, stageID(plan.Widen, crd), "the versions that stay are served")
			o.Hard(stageID(plan.Migrate, crd), id, "the owner references")
		}
	}
}

// addLateReferenceMove moves owner references before the remaining versions go. For the early ones it repeats the move.
func (o *orderer) addLateReferenceMove() []string {
	return o.addReferenceMove("late", o.versionRemovals(everyRemoval), isEarly)
}

// addLastReferenceMove moves them once more after the controller is deleted, since it may have written the old version back.
func (o *orderer) addLastReferenceMove() []string {
	outlived := o.versionRemovals(func(removal versions.Removal) bool { return removal.Outlived })
	return o.addReferenceMove("last", outlived, everyRemoval)
}

func isEarly(removal versions.Removal) bool { return removal.Early }
func everyRemoval(versions.Removal) bool    { return true }
func noRemoval(versions.Removal) bool       { return false }

// versionRemovals returns the selected removals that need a step. One that another installer makes needs none without dependents.
func (o *orderer) versionRemovals(selected func(versions.Removal) bool) []versions.Removal {
	return slices.DeleteFunc(slices.Clone(o.References.Removals), func(removal versions.Removal) bool {
		nothingToMove := removal.Elsewhere && removal.Dependents == 0
		return nothingToMove || !selected(removal)
	})
}

// addReferenceMove returns one step, or none if there are no removals. The step does not count the dependents of a repeated move.
func (o *orderer) addReferenceMove(when string, removals []versions.Removal, isRepeat func(versions.Removal) bool) []string {
	if len(removals) == 0 {
		return nil
	}
	step := plan.Step{ID: "repoint:" + when, Action: plan.Repoint, Title: "owner references"}
	for _, removal := range removals {
		note := removal.Kind.Kind + ": " + strings.Join(removal.Versions, ", ")
		if len(removal.Kind.Versions) > 0 {
			note += " -> " + removal.Kind.Versions[0]
		}
		if isRepeat(removal) {
			note += ", if its controller has put them back"
		} else {
			step.Count += removal.Dependents
		}
		step.Notes = append(step.Notes, note)
	}
	id := o.add(step, model.MoveOwnerReferences{Move: o.ReferenceMove(removals)})
	for _, removal := range removals {
		// After each change to a CRD, the next list has the API server load all its custom resources into new caches.
		o.Soft(id, stageID(plan.MoveStorage, meta.CRDRef(removal.Kind.CRDName())), "the storage version has moved")
	}
	return []string{id}
}
