package planner

import (
	"fmt"
	"slices"

	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// nameClaim is a name in an API group. Kinds and resources have separate sets of names.
type nameClaim struct {
	group, name string
	isKind      bool
}

type nameHolder struct {
	// kind is set for a CRD of the bundle.
	kind, text string
}

// NameConflicts finds those of the CRDs that ask for a name which another of their group
// has, among them or in the cluster. The server takes both, and never serves the second.
func NameConflicts(s *work.State, crds []*work.Item) (findings plan.Findings) {
	holders := servedNames(s, crds)
	for _, crd := range crds {
		names := crd.Target.Spec.Names
		take := func(field string, isKind bool, wanted ...string) {
			for _, name := range wanted {
				c := nameClaim{crd.Target.Spec.Group, name, isKind}
				if holder, held := holders[c]; !held {
					holders[c] = nameHolder{names.Kind, fmt.Sprintf("%s at %s", crd.Ref.Name, crd.Origin())}
				} else if name != "" && holder.kind != names.Kind { // define reports two CRDs of one kind.
					f := crd.Finding(plan.Error, code.DuplicateConflict,
						fmt.Sprintf("has the name %s, and so does %s; the server serves only one of them", name, holder.text), "Rename one")
					f.Origin = crd.Want.OriginOf("spec.names." + field)
					findings = append(findings, f)
				}
			}
		}
		take("plural", false, names.Plural)
		take("singular", false, names.Singular)
		take("shortNames", false, names.ShortNames...)
		take("kind", true, names.Kind)
		take("listKind", true, names.ListKind)
	}
	return findings
}

// servedNames returns the names that the cluster has given out, but for those of CRDs that the run changes or may remove.
func servedNames(s *work.State, crds []*work.Item) map[nameClaim]nameHolder {
	holders := map[nameClaim]nameHolder{}
	for _, kind := range s.Catalog.Kinds {
		if item := s.ByRef[meta.CRDRef(kind.CRDName())]; item != nil && (item.Want == nil || slices.Contains(crds, item)) {
			continue
		}
		holder := nameHolder{text: kind.CRDName() + " in the cluster"}
		holders[nameClaim{kind.Group, kind.Kind, true}] = holder
		for _, name := range append([]string{kind.Plural}, kind.Aliases...) {
			holders[nameClaim{kind.Group, name, false}] = holder
		}
	}
	return holders
}
