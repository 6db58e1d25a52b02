package planner_test

import (
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

func TestAcceptingAVerdict(t *testing.T) {
	judged := func(text string, verdict model.Verdict) scene {
		ref := parse(t, list(text))[0].Ref()
		return scene{installed: list(text), wanted: list(text), verdicts: model.Verdicts{ByRef: map[bundle.Ref]model.Verdict{ref: verdict}}}
	}
	settings, pvc := object("ConfigMap", "a", ""), object("PersistentVolumeClaim", "a", "")
	denied := model.Verdict{Findings: plan.Findings{{Severity: plan.Error, Code: code.Denied}}}
	immutable := model.Verdict{Immutable: []string{"spec"}}
	recreate := allowing("shop/a", code.ImmutableField)
	statefulSet := judged(object("StatefulSet", "a", "spec: {selector: {matchLabels: {app: old}}}"), immutable).withPolicy(recreate)
	newSelector := statefulSet
	newSelector.wanted = replaced(statefulSet.wanted, "app: old", "app: new")
	expectDecisions(t, "a", []decision{
		{"accepted", judged(settings, model.Verdict{Exact: true}), "update"},
		{"a no-op", judged(settings, model.Verdict{NoOp: true}), "none"},
		{"a no-op but for field ownership", judged(settings, model.Verdict{NoOp: true, MovesOwnership: true}), "none differs"},
		{"denied", judged(settings, denied), "update error[denied]"},
		{"denied in an automatic rollback", judged(settings, denied).withRequest(rollsBack()), "update warning[denied]"},

		{"immutable", judged(settings, immutable), "update error[immutable-field]"},
		{"immutable, and allowed", judged(settings, immutable).withPolicy(recreate), "recreate accepted[immutable-field]"},
		{"immutable in an automatic rollback", judged(settings, immutable).withRequest(rollsBack()), "none differs warning[immutable-field]"},
		{"a StatefulSet keeps its Pods", statefulSet, "recreate keeps-dependents accepted[immutable-field]"},
		{"unless its selector changes", newSelector, "recreate accepted[immutable-field]"},
		{"a PVC needs a second permit", judged(pvc, immutable).withPolicy(recreate), "update error[immutable-field]"},
		{"a PVC with both permits",
			judged(pvc, immutable).withPolicy(allowing("shop/a", code.ImmutableField, code.VolumeData)), "recreate accepted[immutable-field]"},
		{"a namespace is never recreated",
			judged(object("Namespace", "a", ""), immutable).withPolicy(allowing("a", code.ImmutableField)), "update error[immutable-field]"},
	})
}

func TestAcceptingAScan(t *testing.T) {
	ref := meta.CRDRef(widgetCRD)
	scanned := func(findings ...plan.Finding) scene {
		return scene{
			installed: list(claimedBy(widgetsWith("size", "colour"), "app")), wanted: list(widgetsWith("size")),
			scans: model.Scans{ref: {Objects: 1, Findings: findings}},
		}
	}
	loss := scanned(plan.Finding{Severity: plan.Error, Code: code.FieldInUse, Ref: ref})
	allowed := allowing(widgetCRD, code.FieldInUse)
	unreviewed := allowed
	unreviewed.Reviewed = &plan.Plan{}
	expectDecisions(t, widgetCRD, []decision{
		{"nothing is lost", scanned(), "update [widen narrow] scanned"},
		{"a field is lost", loss, "update [widen narrow] scanned error[field-in-use]"},
		{"the loss is allowed", loss.withPolicy(allowed), "update [widen narrow] scanned lossy accepted[field-in-use]"},
		{"the saved plan does not show the loss", loss.withPolicy(unreviewed), "update [widen narrow] scanned error[field-in-use]"},
		{"an automatic rollback that loses nothing", scanned().withRequest(rollsBack()), "update [widen narrow] scanned"},
		{"an automatic rollback keeps the CRD wide", loss.withRequest(rollsBack()), "update differs [] warning[crd-stays-wide]"},
	})
}
