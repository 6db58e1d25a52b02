package planner

import (
	"fmt"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/fence"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// This file serves "crds apply", which changes CRDs that stay another installer's: Helm's, Flux's, Argo CD's or kubectl's.
// It may run in two phases. The first widens the CRDs, the installer then replaces the controller, and the second narrows them.

// decideInstallersCRD plans a change to a live CRD that stays another installer's.
func decideInstallersCRD(d *model.Decisions, item *model.Item) {
	live := d.CRDs[item.Ref.Name]
	if releases := otherClaims(d, item); len(releases) > 0 {
		report(d, item.Finding(plan.Error, code.CRDConflict, "the release "+joinReleases(releases)+" claims it",
			"Change it with dunnage apply, on that release"))
		return
	}
	if release, ok := meta.HelmReleaseOf(live); ok && isInChartFolder(d, item, bundle.ChartTemplates) && release != renderedFor(d) {
		summary := fmt.Sprintf("belongs to the Helm release %s, and the chart is rendered for another", release)
		report(d, item.Finding(plan.Error, code.HelmRelease, summary, fmt.Sprintf("Pass --release %s -n %s", release.Name, release.Namespace)))
		return
	}
	item.FinalCRD = withInstallersCA(d, item, live)
	if item.Desired.Seed && !crdschema.Covers(item.FinalCRD, live) {
		return
	}
	changeCRD(d, item, liveCRD{CRD: live, managed: true}) // It counts as managed so that it is updated, and not adopted.
	if item.Upgrade == nil {
		return
	}
	if len(item.Upgrade.Stages) == 0 {
		// Another installer's CRD is always written in stages, even if the change only widens it.
		item.Upgrade.Stages = []model.Stage{{Action: plan.Widen, CRD: item.FinalCRD}}
	}
	if d.OnlyWidens {
		limitToWidenPhase(d, item)
	}
}

// limitToWidenPhase drops the stages that have to wait until the installer has replaced the controller.
func limitToWidenPhase(d *model.Decisions, item *model.Item) {
	upgrade, reapplied := item.Upgrade, installerReapplies(d, item)
	// An installer that applies the CRD itself cannot remove a stored version, so this phase migrates the objects for it.
	migratesForInstaller := reapplied && meta.ConversionWebhook(item.FinalCRD) == nil
	migrates := upgrade.Early || migratesForInstaller
	upgrade.Stages = slices.DeleteFunc(upgrade.Stages, func(stage model.Stage) bool {
		switch stage.Action {
		case plan.Widen:
			return false
		case plan.Narrow:
			return true
		}
		return !migrates
	})
	// Helm never upgrades a CRD in crds/, so the second phase narrows that one, and scans first.
	// Any other CRD may be narrowed by its installer with no scan, so a fence refuses new writes of what it would lose.
	narrowedBySecondPhase := !reapplied && isInChartFolder(d, item, bundle.ChartCRDs)
	if !narrowedBySecondPhase {
		last := upgrade.Stages[len(upgrade.Stages)-1]
		upgrade.Fence = fence.Fence{SetBy: fenceSetter(d), Losses: crdschema.Losses(last.CRD, item.FinalCRD)}
	}
}

// withInstallersCA returns the target with the CA that matches the certificate which the conversion webhook serves now.
// The installer makes that certificate, and a template may generate another CA each time that it is rendered.
func withInstallersCA(d *model.Decisions, item *model.Item, live *meta.CRD) *meta.CRD {
	target := fields.KeepInjectedCA(item.FinalCRD, live).DeepCopy()
	desiredWebhook, liveWebhook := meta.ConversionWebhook(target), meta.ConversionWebhook(live)
	if desiredWebhook == nil || liveWebhook == nil || !meta.UsableCA(liveWebhook.CABundle) {
		return target
	}
	lacksCA := desiredWebhook.Service != nil && !meta.UsableCA(desiredWebhook.CABundle)
	if lacksCA || isInChartFolder(d, item, bundle.ChartTemplates) {
		desiredWebhook.CABundle = liveWebhook.CABundle
	}
	return target
}

// renderedFor returns the Helm release for which the chart was rendered.
func renderedFor(d *model.Decisions) plan.Release {
	return plan.Release{Namespace: d.Release.Namespace, Name: d.HelmRelease}
}

func isInChartFolder(d *model.Decisions, item *model.Item, folder bundle.ChartFolder) bool {
	return d.HelmRelease != "" && item.Desired != nil && item.Desired.ChartFolder == folder
}

// installerReapplies reports whether a live CRD's installer applies it again at each upgrade.
func installerReapplies(d *model.Decisions, item *model.Item) bool {
	_, byReconciler := d.ReconcilerOf(item.Ref, item.Meta)
	_, byHelm := meta.HelmReleaseOf(item.Meta)
	if d.HelmRelease != "" {
		byHelm = byHelm && isInChartFolder(d, item, bundle.ChartTemplates)
	}
	return byReconciler || byHelm || slices.ContainsFunc(item.Meta.GetManagedFields(), meta.IsKubectlApply)
}

// dropIdleWidening leaves alone each CRD that the widen phase would not change.
// It has to come after the scans, which must also see a CRD that only narrows.
func dropIdleWidening(d *model.Decisions) {
	if !d.OnlyWidens {
		return
	}
	for _, item := range d.Items {
		if wideningIsIdle(item) {
			item.Action, item.Upgrade, item.Notes = plan.None, nil, nil
		}
	}
}

func wideningIsIdle(item *model.Item) bool {
	upgrade := item.Upgrade
	if upgrade == nil || len(upgrade.Stages) != 1 {
		return false
	}
	needsBackup := upgrade.Lossy
	needsOtherFence := fence.SignOf(item.Live) != upgrade.Fence.Sign()
	needsWrite := len(item.Changes) > 0 || fields.PatchedByUs(upgrade.Live)
	return !needsBackup && !needsOtherFence && !needsWrite && crdschema.Compare(upgrade.Live, upgrade.Stages[0].CRD).Empty()
}

// inheritInstaller makes each new CRD look as if its installer had created it, so that the installer's next run takes it as its own.
func inheritInstaller(d *model.Decisions) {
	manager, helmRelease := installerOfNewCRDs(d)
	for _, item := range d.Items {
		if item.Action != plan.Create {
			continue
		}
		item.Installer = manager
		if helmRelease.Name != "" {
			helmLabels, helmAnnotations := meta.HelmMarks(helmRelease)
			item.Body = fields.ShallowCopy(item.Body)
			item.Body.SetLabels(meta.Merged(item.Body.GetLabels(), helmLabels))
			item.Body.SetAnnotations(meta.Merged(item.Body.GetAnnotations(), helmAnnotations))
		}
	}
}

// installerOfNewCRDs returns the field manager, and the Helm release if there is one, that a new CRD is created for.
// That is the release that the user has named, or else the installer of the source's CRDs that exist already.
func installerOfNewCRDs(d *model.Decisions) (manager string, helmRelease plan.Release) {
	if d.HelmRelease != "" && d.HelmRelease != meta.UnnamedRelease {
		return meta.HelmManager, renderedFor(d)
	}
	manager = meta.KubectlManager
	for _, item := range d.Items {
		if item.Meta != nil && helmRelease.Name == "" {
			manager = fields.InstallerOf(item.Meta).Manager
			helmRelease, _ = meta.HelmReleaseOf(item.Meta)
		}
	}
	return manager, helmRelease
}
