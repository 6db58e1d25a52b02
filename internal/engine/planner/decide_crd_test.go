package planner_test

import (
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const widgetCRD = "widgets.example.com"

func TestDecidingACRD(t *testing.T) {
	narrow, wide, unlike := widgetsWith("size"), widgetsWith("size", "colour"), widgetsWith("weight")
	ours, shared := claimedBy(narrow, "app"), claimedBy(wide, "app", "other")
	expectDecisions(t, widgetCRD, []decision{
		{"absent", scene{wanted: list(narrow)}, "create"},
		{"up to date", scene{wanted: list(narrow), installed: list(appliedBy(meta.Manager, ours)), unchanged: true}, "none"},
		{"terminating", scene{wanted: list(narrow), installed: list(terminating(ours))}, "none error[terminating]"},
		{"the release's alone", scene{wanted: list(wide), installed: list(ours)}, "update []"},
		{"the same, and without the release's claim", scene{wanted: list(narrow), others: list(claimedBy(narrow))}, "claim"},
		{"a change of scope",
			scene{wanted: replaced(list(narrow), "Namespaced", "Cluster"), installed: list(ours)}, "update error[crd-immutable]"},

		{"shared, and the live copy covers the bundle's", scene{wanted: list(narrow), installed: list(shared)}, "none differs"},
		{"another release's, and covered", scene{wanted: list(narrow), others: list(claimedBy(wide, "other"))}, "claim differs"},
		{"shared, and the bundle's copy is wider", scene{wanted: list(wide), others: list(claimedBy(narrow, "other"))}, "update []"},
		{"shared, and neither copy covers the other", scene{wanted: list(unlike), installed: list(shared)}, "none error[crd-conflict]"},
		{"the same in an automatic rollback", scene{wanted: list(unlike), installed: list(shared), request: rollsBack()}, "none differs"},
		{"shared with a release that is gone",
			scene{wanted: list(narrow), installed: list(shared), observed: otherReleaseIsGone}, "update [widen narrow]"},

		{"another tool's, and covered", scene{wanted: list(narrow), others: list(wide)}, "none used-as-is differs warning[used-as-is]"},
		{"another tool's, and too narrow", scene{wanted: list(wide), others: list(narrow)}, "none error[not-ours]"},
		{"another tool's, with --adopt", scene{wanted: list(wide), others: list(narrow), Policy: model.Policy{Adopt: true}}, "adopt []"},
	})
}

func TestTheStagesOfACRDUpgrade(t *testing.T) {
	change := func(live, desired string) scene {
		return scene{installed: list(claimedBy(live, "app")), wanted: list(desired)}
	}
	plain := func(versions ...string) string { return crd("Widget", "", versions...) }
	webhook := func(versions ...string) string { return crd("Widget", converted, versions...) }
	expectDecisions(t, widgetCRD, []decision{
		{"a new field", change(widgetsWith("size"), widgetsWith("size", "colour")), "update []"},
		{"a new version", change(plain("v1"), plain("v1", "v2")), "update []"},
		{"a field goes", change(widgetsWith("size", "colour"), widgetsWith("size")), "update [widen narrow]"},
		{"a version goes", change(plain("v1", "v2"), plain("v1")), "update [widen migrate narrow]"},
		{"a new storage version", change(plain("v1"), plain("v2", "v1")), "update [widen move-storage narrow]"},
		{"a new version replaces the old", change(plain("v1"), plain("v2")), "update [widen move-storage migrate narrow]"},
		{"only the new controller converts", change(webhook("v1"), webhook("v2")), "update [widen move-storage migrate narrow]"},
		{"only the old controller converts", change(webhook("v1", "v2"), plain("v2")), "update [widen move-storage migrate narrow] early"},
	})
}

// crdsApply is a run of "crds apply", from a live CRD that another installer manages to a desired one.
func crdsApply(live, desired string) scene {
	return scene{
		others: list(live), wanted: list(desired), Mode: model.Mode{Unrecorded: true},
		request: func(r *model.Request) { r.Operation = plan.OpCRDs },
	}
}

func widenPhase(c scene) scene {
	c.WidenPhase = true
	return c
}

// fromChart has the scene's CRD come from a chart that is rendered for the Helm release shop/app.
func fromChart(file string, folder bundle.ChartFolder, c scene) scene {
	c.HelmRelease = "app"
	c.request = func(r *model.Request) {
		r.Operation = plan.OpCRDs
		r.Bundle.Objects[0].Origin.File, r.Bundle.Objects[0].ChartFolder = file, folder
	}
	return c
}

func TestDecidingAnotherInstallersCRD(t *testing.T) {
	narrow, wide := widgetsWith("size"), widgetsWith("size", "colour")
	v1, v2 := crd("Widget", "", "v1"), crd("Widget", "", "v2")
	ofHelm := func(release, definition string) string {
		return annotated("meta.helm.sh/release-name: "+release+", meta.helm.sh/release-namespace: shop", definition)
	}
	templates := func(c scene) scene { return fromChart("chart/templates/crd.yaml", bundle.ChartTemplates, c) }
	crds := func(c scene) scene { return fromChart("chart/crds/crd.yaml", bundle.ChartCRDs, c) }
	expectDecisions(t, widgetCRD, []decision{
		{"the same", crdsApply(narrow, narrow), "none"},
		{"wider", crdsApply(narrow, wide), "update [widen]"},
		{"narrower", crdsApply(wide, narrow), "update [widen narrow]"},
		{"claimed by a release", crdsApply(claimedBy(narrow, "other"), wide), "none error[crd-conflict]"},
		{"a template of another Helm release", templates(crdsApply(ofHelm("other", narrow), wide)), "none error[helm-release]"},
		{"in crds/ of a chart below a folder named templates",
			fromChart("templates/chart/crds/crd.yaml", bundle.ChartCRDs, crdsApply(ofHelm("other", narrow), wide)), "update [widen]"},
		{"in crds/ of another Helm release", crds(crdsApply(ofHelm("other", narrow), wide)), "update [widen]"},

		{"the widen phase fences a field that goes", widenPhase(crdsApply(wide, narrow)), "update [widen] fenced"},
		{"unless the second phase narrows it", crds(widenPhase(crdsApply(wide, narrow))), "none"},
		{"the widen phase leaves a migration to the second", crds(widenPhase(crdsApply(v1, v2))), "update [widen]"},
		{"unless Helm applies the CRD in between",
			templates(widenPhase(crdsApply(ofHelm("app", v1), v2))), "update [widen move-storage migrate]"},
	})
}
