package planner

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// decideForeignCRD plans a change to a CRD that stays another installer's.
func decideForeignCRD(d *model.Decisions, item *model.Item) {
	live := d.CRDs[item.Ref.Name]
	if others := otherClaims(d, item); len(others) > 0 {
		report(d, item.Finding(plan.Error, code.CRDConflict, "the release "+names(others)+" claims it", "Change it with dunnage apply, on that release"))
		return
	}
	if owner, ok := meta.HelmOwner(live); ok && templated(d, item) && owner != renderedFor(d) {
		report(d, item.Finding(plan.Error, code.HelmRelease, fmt.Sprintf("belongs to the Helm release %s, and the chart is rendered for another", owner),
			fmt.Sprintf("Pass --release %s -n %s", owner.Name, owner.Namespace)))
		return
	}
	if item.Target = keepInstallersCA(d, item, live); item.Desired.Seed && !crdschema.Covers(item.Target, live) {
		return
	}
	if change(d, item, live, true); item.Upgrade == nil {
		return
	}
	r := item.Upgrade
	if len(r.Stages) == 0 {
		r.Stages = []model.Stage{{Action: plan.Widen, CRD: item.Target}}
	}
	if !d.OnlyWidens {
		return
	}
	// An installer that applies the CRD itself cannot take a stored version away, so that is done for it.
	migrates := r.Early || appliedAgain(d, item) && meta.Converter(item.Target) == nil
	r.Stages = slices.DeleteFunc(r.Stages, func(stage model.Stage) bool {
		return stage.Action == plan.Narrow || stage.Action != plan.Widen && !migrates
	})
	if appliedAgain(d, item) || !onlyCreatedByHelm(d, item) {
		r.Fence = fence.Fence{SetBy: fenceSetter(d), Losses: crdschema.Losses(r.Stages[len(r.Stages)-1].CRD, item.Target)}
	}
}

// keepInstallersCA returns the target with the CA that matches the certificate now being served. The
// installer makes that certificate, and a template may draw another CA each time it is rendered.
func keepInstallersCA(d *model.Decisions, item *model.Item, live *meta.CRD) *meta.CRD {
	target := fields.KeepInjectedCA(item.Target, live).DeepCopy()
	next, now := meta.Converter(target), meta.Converter(live)
	if next != nil && now != nil && meta.UsableCA(now.CABundle) && (templated(d, item) || next.Service != nil && !meta.UsableCA(next.CABundle)) {
		next.CABundle = now.CABundle
	}
	return target
}

func renderedFor(d *model.Decisions) plan.Release {
	return plan.Release{Namespace: d.Release.Namespace, Name: d.HelmRelease}
}

// templated reports whether a CRD is in a chart's templates/, as opposed to its crds/, which Helm only ever creates.
func templated(d *model.Decisions, item *model.Item) bool {
	return d.HelmRelease != "" && strings.Contains(filepath.ToSlash("/"+item.Origin().File), "/templates/")
}

// onlyCreatedByHelm reports whether a CRD is in a chart's crds/. It is then narrowed by the second phase, which scans first.
func onlyCreatedByHelm(d *model.Decisions, item *model.Item) bool {
	return d.HelmRelease != "" && !templated(d, item) && strings.Contains(filepath.ToSlash("/"+item.Origin().File), "/crds/")
}

// appliedAgain reports whether a CRD's installer applies it at each upgrade.
func appliedAgain(d *model.Decisions, item *model.Item) bool {
	_, reconciled := meta.ReconcilerOf(item.Meta)
	_, helm := meta.HelmOwner(item.Meta)
	if d.HelmRelease != "" {
		helm = helm && templated(d, item)
	}
	return reconciled || helm || slices.ContainsFunc(item.Meta.GetManagedFields(), meta.IsKubectlApply)
}

// dropIdleWidening leaves alone each CRD that is wide enough as it is. It comes after
// the scan, which must see a CRD that only narrows, and keeps one that needs a backup or another write fence.
func dropIdleWidening(d *model.Decisions) {
	for _, item := range d.Items {
		r := item.Upgrade
		switch {
		case !d.OnlyWidens || r == nil || r.Lossy || len(r.Stages) != 1:
		case fence.SignOf(item.Live) != r.Fence.Sign():
		case len(item.Changes) == 0 && !fields.Patched(r.Live) && crdschema.Compare(r.Live, r.Stages[0].CRD).Empty():
			item.Action, item.Upgrade, item.Notes = plan.None, nil, nil
		}
	}
}

// inheritInstaller makes each new CRD look as if the installer of its chart, or
// of its siblings, had created it, so that the installer's next run takes it as its own.
func inheritInstaller(d *model.Decisions) {
	installer, owner := meta.KubectlManager, plan.Release{}
	for _, item := range d.Items {
		if item.Meta != nil && owner.Name == "" {
			installer = fields.InstallerOf(item.Meta).Manager
			owner, _ = meta.HelmOwner(item.Meta)
		}
	}
	for _, item := range d.Items {
		if item.Action != plan.Create {
			continue
		}
		release := owner
		if item.Installer = installer; d.HelmRelease != "" && d.HelmRelease != meta.UnnamedRelease {
			release, item.Installer = renderedFor(d), meta.HelmManager
		}
		if release.Name != "" {
			labels, annotations := meta.HelmMarks(release)
			item.Body = fields.Shallow(item.Body)
			item.Body.SetLabels(meta.Merged(item.Body.GetLabels(), labels))
			item.Body.SetAnnotations(meta.Merged(item.Body.GetAnnotations(), annotations))
		}
	}
}
