package planner

import (
	"bytes"
	"fmt"
	"slices"

	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/crdcheck"
	"dunnage.dev/dunnage/internal/fields"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/record"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// decideForeignCRD plans a change to a CRD that stays another installer's.
func decideForeignCRD(s *work.State, item *work.Item) {
	live := s.CRDs[item.Ref.Name]
	if others := otherClaims(s, item); len(others) > 0 {
		s.Report(item.Finding(plan.Error, code.CRDConflict, "the release "+names(others)+" claims it", "Change it with dunnage apply, on that release"))
		return
	}
	// A chart that is rendered for no release in particular has this name where the release's belongs.
	content, _ := record.Canonical(item.Body)
	if owner, ok := meta.HelmOwner(live); ok && owner.Name != "release-name" && bytes.Contains(content, []byte(`"release-name`)) {
		s.Report(item.Finding(plan.Error, code.HelmRelease, fmt.Sprintf("belongs to the Helm release %s, and the chart is rendered for another", owner),
			fmt.Sprintf("Pass --release %s -n %s", owner.Name, owner.Namespace)))
		return
	}
	if item.Target = fields.KeepInjectedCA(item.Target, live); item.Want.Seed && !crdcheck.Covers(item.Target, live) {
		return
	}
	if change(s, item, live, true); item.Route == nil {
		return
	}
	r := item.Route
	if len(r.Stages) == 0 {
		r.Stages = []work.Stage{{Action: plan.Widen, CRD: item.Target}}
	}
	if s.CRDPhase != work.WidenPhase {
		return
	}
	// An installer that applies the CRD itself cannot take a stored version away, so that is done for it.
	migrates := r.Early || meta.AppliedAgain(live) && meta.Converter(item.Target) == nil
	r.Stages = slices.DeleteFunc(r.Stages, func(stage work.Stage) bool {
		return stage.Action == plan.Narrow || stage.Action != plan.Widen && !migrates
	})
	if len(r.Stages) == 1 && len(item.Changes) == 0 && !fields.Patched(live) && crdcheck.Compare(live, r.Stages[0].CRD).Empty() {
		item.Action, item.Route, item.Notes = plan.None, nil, nil
	}
}

// inheritInstaller makes each new CRD look as if the installer of its siblings
// had created it, so that the installer's next run takes it as its own.
func inheritInstaller(s *work.State) {
	i := slices.IndexFunc(s.Items, func(item *work.Item) bool { return item.Meta != nil })
	for _, item := range s.Items {
		if item.Action != plan.Create {
			continue
		}
		if item.Installer = meta.KubectlManager; i < 0 {
			continue
		}
		sibling := s.Items[i].Meta
		item.Installer = fields.InstallerOf(sibling).Manager
		if owner, ok := meta.HelmOwner(sibling); ok {
			labels, annotations := meta.HelmMarks(owner)
			item.Body.SetLabels(meta.Merged(item.Body.GetLabels(), labels))
			item.Body.SetAnnotations(meta.Merged(item.Body.GetAnnotations(), annotations))
		}
	}
}
