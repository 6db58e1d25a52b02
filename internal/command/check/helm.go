package check

import (
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// helmPlacement finds the CRDs that plain Helm would not install before their custom resources.
func helmPlacement(s *Subject) plan.Findings {
	early := map[*definition][]*model.DesiredObject{}
	for _, desired := range s.objects {
		d := s.kinds[desired.Ref().GroupKind()]
		if d == nil || desired.ChartFolder != bundle.ChartTemplates {
			continue
		}
		// Helm looks up the kind of every object before its first write. It looks up a hook's kind only when the hook runs,
		// which for a pre-install hook is still before the CRD exists, unless the CRD is a hook too.
		earlyHook := desired.Hook != nil && slices.Contains(desired.Hook.Phases, "pre-install") && hookOf(d.Desired) == ""
		if desired.Hook == nil || earlyHook {
			early[d] = append(early[d], desired)
		}
	}
	var findings plan.Findings
	for _, d := range s.crds {
		switch {
		case d.Desired.ChartFolder != bundle.ChartTemplates:
		case hookOf(d.Desired) == "crd-install":
			findings = append(findings, d.Finding(plan.Warning, code.HelmCRDs,
				"has the hook crd-install, so Helm 3 and later skip it", "Remove the annotation helm.sh/hook"))
		case len(early[d]) > 0:
			f := d.Finding(plan.Warning, code.HelmCRDs,
				"is a template, and so are custom resources of its kind: plain Helm cannot install both in one run",
				"Dunnage can. For Helm, 'dunnage split CHART --helm-crds' writes the CRD into crds/")
			f.Affected = refsOf(early[d])
			findings = append(findings, f)
		}
	}
	return findings
}

// hookOf reads a CRD's hook annotation directly, since the planner never treats a CRD as a hook.
func hookOf(crd *model.DesiredObject) string {
	return strings.TrimSpace(crd.GetAnnotations()["helm.sh/hook"])
}

// helmUpgrade says what "helm upgrade" would get wrong about a CRD that both bundles have.
func helmUpgrade(was, is *definition, change CRDChange) plan.Findings {
	say := func(summary, hint string) plan.Findings {
		return plan.Findings{is.Finding(plan.Warning, code.HelmCRDs, summary, hint)}
	}
	switch from, to := was.Desired.ChartFolder, is.Desired.ChartFolder; {
	case from == bundle.ChartTemplates && to == bundle.ChartCRDs && !meta.Keeps(was.Desired):
		return say("moves from templates/ to crds/, so 'helm upgrade' deletes it with all of its custom resources", KeepFirst)
	case from == bundle.ChartCRDs && to == bundle.ChartTemplates:
		return say("moves from crds/ to templates/, so 'helm upgrade' refuses it as not its own", "Tell users to upgrade with --take-ownership")
	case to == bundle.ChartCRDs && change.Effect != Unchanged && change.Effect != Cosmetic:
		return say("changes in crds/, which 'helm upgrade' does not apply", "Tell users of Helm to apply it first, as 'dunnage crds apply' does")
	}
	return nil
}

// KeepFirst is the hint on how to move a CRD out of a chart's templates without Helm deleting it.
const KeepFirst = "Before a release that has it is upgraded, give it the annotation helm.sh/resource-policy=keep"
