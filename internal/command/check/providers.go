package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/plan"
)

// providers gives one finding for each kind that has custom resources in the bundle, but no CRD.
func providers(s *Subject) plan.Findings {
	var kinds []schema.GroupKind
	withoutCRD := map[schema.GroupKind][]*model.DesiredObject{}
	for _, desired := range s.objects {
		kind := desired.Ref().GroupKind()
		if _, defined := s.kinds[kind]; defined || !meta.IsCustomResource(desired.Ref()) {
			continue
		}
		if withoutCRD[kind] == nil {
			kinds = append(kinds, kind)
		}
		withoutCRD[kind] = append(withoutCRD[kind], desired)
	}
	var findings plan.Findings
	for _, kind := range kinds {
		f := s.unprovided(withoutCRD[kind][0])
		f.Affected = refsOf(withoutCRD[kind][1:])
		findings = append(findings, f)
	}
	return findings
}

func (s *Subject) unprovided(desired *model.DesiredObject) plan.Finding {
	kind := desired.Ref().GroupKind()
	say := func(severity plan.Severity, c plan.Code, summary, hint string) plan.Finding {
		return about(desired.Object, "kind", severity, c, summary, hint)
	}
	const capture = "Add its CRD to the sources, to have it validated. dunnage capture writes one that a controller registers to a file"
	missing := "the bundle has no CRD for " + kind.String()
	declared, registrars := slices.Contains(s.desired.Bundle.RuntimeKinds, kind), s.index.Registrars()
	if declared && len(registrars) == 0 {
		registrars = s.index.Workloads
	}
	siblings := s.kindsIn(kind.Group)
	switch {
	case s.desired.ByRef[desired.Ref()].Provider != nil:
		return say(plan.Unchecked, code.NotValidated, "not validated, since an APIService serves "+kind.String(), "")
	case declared && len(registrars) == 0:
		return say(plan.Error, code.UnknownKind, missing+", and no workload to register it", capture)
	case declared && topology.AllScaledToZero(registrars):
		return say(plan.Error, code.UnknownKind,
			fmt.Sprintf("%s, and %s, which would register it, has no replicas", missing, registrars[0].Ref), capture)
	case declared:
		return say(plan.Unchecked, code.NotValidated, "not validated, since "+kind.String()+" is registered at run time", capture)
	case !strings.Contains(kind.Group, "."):
		return say(plan.Error, code.UnknownKind,
			fmt.Sprintf("Kubernetes has no API group %q, and that of a CRD has a dot", kind.Group), "Correct the apiVersion")
	case len(registrars) > 0 && !topology.AllScaledToZero(registrars):
		return say(plan.Warning, code.RuntimeKind,
			fmt.Sprintf("%s; the cluster must have it, unless %s registers it", missing, registrars[0].Ref),
			"Add its CRD to the sources, or declare the kind under runtimeKinds in dunnage.yaml")
	case len(siblings) > 0:
		return say(plan.Error, code.UnknownKind,
			fmt.Sprintf("%s; in that group it defines %s", missing, strings.Join(siblings, ", ")),
			"Correct the kind, or add its CRD to the sources")
	}
	return say(plan.Warning, code.OutsideKind, missing+", so the cluster must have it already",
		"To have its custom resources validated, add its CRD to the sources of the check")
}

func (s *Subject) kindsIn(group string) (names []string) {
	for kind := range maps.Keys(s.kinds) {
		if kind.Group == group {
			names = append(names, kind.Kind)
		}
	}
	slices.Sort(names)
	return names
}
