package check

import (
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/plan"
)

// Placement is the folder of a chart that an object comes from.
type Placement int

// The placements.
const (
	NoChart Placement = iota
	Templates
	CRDFolder
)

// PlacementOf returns the folder of a chart that one of a bundle's objects comes from.
func PlacementOf(b *bundle.Bundle, o bundle.Object) Placement {
	switch {
	case !provenance.FromChart(b.Memo):
		return NoChart
	case o.Origin.Line == 0 && strings.Contains(o.Origin.File, "/templates/"):
		return Templates
	case strings.Contains(o.Origin.File, "/crds/"):
		return CRDFolder
	}
	return NoChart
}

func (s *Subject) placement(want *model.DesiredObject) Placement {
	return PlacementOf(s.desired.Bundle, want.Object)
}

// helmPlacement finds the CRDs that plain Helm would not install before their custom resources.
func helmPlacement(s *Subject) plan.Findings {
	early := map[*definition][]*model.DesiredObject{}
	for _, want := range s.wants {
		d := s.kinds[want.Ref().GroupKind()]
		if d == nil || s.placement(want) != Templates {
			continue
		}
		// Helm looks up the kind of every object before its first write. It looks up a hook's kind only when the hook runs,
		// which for a pre-install hook is still before the CRD exists, unless the CRD is a hook too.
		earlyHook := want.Hook != nil && slices.Contains(want.Hook.Phases, "pre-install") && hookOf(d.Desired) == ""
		if want.Hook == nil || earlyHook {
			early[d] = append(early[d], want)
		}
	}
	var findings plan.Findings
	for _, d := range s.crds {
		switch {
		case s.placement(d.Desired) != Templates:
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
func helmUpgrade(old, next *Subject, was, is *definition, change CRDChange) plan.Findings {
	say := func(summary, hint string) plan.Findings {
		return plan.Findings{is.Finding(plan.Warning, code.HelmCRDs, summary, hint)}
	}
	switch from, to := old.placement(was.Desired), next.placement(is.Desired); {
	case from == Templates && to == CRDFolder && !meta.Keeps(was.Desired):
		return say("moves from templates/ to crds/, so 'helm upgrade' deletes it with all of its custom resources", KeepFirst)
	case from == CRDFolder && to == Templates:
		return say("moves from crds/ to templates/, so 'helm upgrade' refuses it as not its own", "Tell users to upgrade with --take-ownership")
	case to == CRDFolder && change.Effect != Unchanged && change.Effect != Cosmetic:
		return say("changes in crds/, which 'helm upgrade' does not apply", "Tell users of Helm to apply it first, as 'dunnage crds apply' does")
	}
	return nil
}

// KeepFirst is the hint on how to move a CRD out of a chart's templates without Helm deleting it.
const KeepFirst = "Before a release that has it is upgraded, give it the annotation helm.sh/resource-policy=keep"
