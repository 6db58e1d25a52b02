package planner

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// decideForeignCRD plans a change to a CRD that stays another installer's.
func decideForeignCRD(s *work.State, item *work.Item) {
	live := s.CRDs[item.Ref.Name]
	if others := otherClaims(s, item); len(others) > 0 {
		s.Report(item.Finding(plan.Error, code.CRDConflict, "the release "+names(others)+" claims it", "Change it with dunnage apply, on that release"))
		return
	}
	if owner, ok := meta.HelmOwner(live); ok && templated(s, item) && owner != renderedFor(s) {
		s.Report(item.Finding(plan.Error, code.HelmRelease, fmt.Sprintf("belongs to the Helm release %s, and the chart is rendered for another", owner),
			fmt.Sprintf("Pass --release %s -n %s", owner.Name, owner.Namespace)))
		return
	}
	if item.Target = keepInstallersCA(s, item, live); item.Want.Seed && !crdschema.Covers(item.Target, live) {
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
	migrates := r.Early || appliedAgain(s, item) && meta.Converter(item.Target) == nil
	r.Stages = slices.DeleteFunc(r.Stages, func(stage work.Stage) bool {
		return stage.Action == plan.Narrow || stage.Action != plan.Widen && !migrates
	})
	if appliedAgain(s, item) || !onlyCreatedByHelm(s, item) {
		r.Fence = fence.Fence{SetBy: FenceSetter(s), Losses: crdschema.Losses(r.Stages[len(r.Stages)-1].CRD, item.Target)}
	}
}

// keepInstallersCA returns the target with the CA that matches the certificate now being served. The
// installer makes that certificate, and a template may draw another CA each time it is rendered.
func keepInstallersCA(s *work.State, item *work.Item, live *meta.CRD) *meta.CRD {
	target := fields.KeepInjectedCA(item.Target, live).DeepCopy()
	next, now := meta.Converter(target), meta.Converter(live)
	if next != nil && now != nil && meta.UsableCA(now.CABundle) && (templated(s, item) || next.Service != nil && !meta.UsableCA(next.CABundle)) {
		next.CABundle = now.CABundle
	}
	return target
}

func renderedFor(s *work.State) plan.Release {
	return plan.Release{Namespace: s.Release.Namespace, Name: s.HelmRelease}
}

// templated reports whether a CRD is in a chart's templates/, as opposed to its crds/, which Helm only ever creates.
func templated(s *work.State, item *work.Item) bool {
	return s.HelmRelease != "" && strings.Contains(filepath.ToSlash("/"+item.Origin().File), "/templates/")
}

// onlyCreatedByHelm reports whether a CRD is in a chart's crds/. It is then narrowed by the second phase, which scans first.
func onlyCreatedByHelm(s *work.State, item *work.Item) bool {
	return s.HelmRelease != "" && !templated(s, item) && strings.Contains(filepath.ToSlash("/"+item.Origin().File), "/crds/")
}

// appliedAgain reports whether a CRD's installer applies it at each upgrade.
func appliedAgain(s *work.State, item *work.Item) bool {
	_, reconciled := meta.ReconcilerOf(item.Meta)
	_, helm := meta.HelmOwner(item.Meta)
	if s.HelmRelease != "" {
		helm = helm && templated(s, item)
	}
	return reconciled || helm || slices.ContainsFunc(item.Meta.GetManagedFields(), meta.IsKubectlApply)
}

// DropIdleWidening leaves alone each CRD that is wide enough as it is. It comes after
// the scan, which must see a CRD that only narrows, and keeps one that needs a backup or another write fence.
func DropIdleWidening(s *work.State) {
	for _, item := range s.Items {
		r := item.Route
		switch {
		case s.CRDPhase != work.WidenPhase || r == nil || r.Lossy || len(r.Stages) != 1:
		case fence.SignOf(item.Live) != r.Fence.Sign():
		case len(item.Changes) == 0 && !fields.Patched(r.Live) && crdschema.Compare(r.Live, r.Stages[0].CRD).Empty():
			item.Action, item.Route, item.Notes = plan.None, nil, nil
		}
	}
}

// inheritInstaller makes each new CRD look as if the installer of its chart, or
// of its siblings, had created it, so that the installer's next run takes it as its own.
func inheritInstaller(s *work.State) {
	installer, owner := meta.KubectlManager, plan.Release{}
	for _, item := range s.Items {
		if item.Meta != nil && owner.Name == "" {
			installer = fields.InstallerOf(item.Meta).Manager
			owner, _ = meta.HelmOwner(item.Meta)
		}
	}
	for _, item := range s.Items {
		if item.Action != plan.Create {
			continue
		}
		release := owner
		if item.Installer = installer; s.HelmRelease != "" && s.HelmRelease != meta.UnnamedRelease {
			release, item.Installer = renderedFor(s), meta.HelmManager
		}
		if release.Name != "" {
			labels, annotations := meta.HelmMarks(release)
			item.Body.SetLabels(meta.Merged(item.Body.GetLabels(), labels))
			item.Body.SetAnnotations(meta.Merged(item.Body.GetAnnotations(), annotations))
		}
	}
}
