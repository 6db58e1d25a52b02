package planner

import (
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// hookEventOf returns the event whose hooks the run executes, or "" if it executes none. A mere repair executes none.
func hookEventOf(d *model.Desired) string {
	switch {
	case !d.RunsHooks, isRepair(d):
		return ""
	case d.Operation == plan.OpInstall && wasInstalledByHelm(d):
		return string(plan.OpUpgrade) // Helm has run the install hooks.
	}
	return string(d.Operation)
}

// isRepair reports whether the bundle is the last one that succeeded, and the only one tried since. A repair may take several runs.
func isRepair(d *model.Desired) bool {
	if !d.DiffersFromLatest() {
		return true
	}
	good := d.Record.LastGood(d.Record.Next())
	if good == nil || d.Uninstalls {
		return false
	}
	historyIsComplete := d.Record.Find(good.Number+1) != nil
	triedOtherBundle := slices.ContainsFunc(d.Record.Revisions, func(revision record.Revision) bool {
		return revision.Number >= good.Number && revision.Digest != d.Digest
	})
	return historyIsComplete && !triedOtherBundle
}

// wasInstalledByHelm reports whether Helm has a release of the same name, or had one until a takeover that was killed.
func wasInstalledByHelm(d *model.Desired) bool {
	for _, original := range d.Originals {
		// Helm leaves CRDs and kept objects behind when it uninstalls, so their annotations prove nothing.
		survivesUninstall := meta.Keeps(original) || meta.IsCRD(bundle.Object{Unstructured: original}.Ref())
		if release, _ := meta.HelmReleaseOf(original); release == d.Release && !survivesUninstall {
			return true
		}
	}
	return d.HelmNamesake != nil
}
