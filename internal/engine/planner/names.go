package planner

import (
	"fmt"
	"slices"

	"dunnage.dev/dunnage/internal/engine/model"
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
func NameConflicts(d *model.Desired, crds []*model.DesiredItem) (findings plan.Findings) {
	holders := servedNames(d, crds)
	for _, crd := range crds {
		names := crd.CRD.Spec.Names
		take := func(field string, isKind bool, wanted ...string) {
			for _, name := range wanted {
				c := nameClaim{crd.CRD.Spec.Group, name, isKind}
				if holder, held := holders[c]; !held {
					holders[c] = nameHolder{names.Kind, fmt.Sprintf("%s at %s", crd.Ref.Name, crd.Origin())}
				} else if name != "" && holder.kind != names.Kind { // define reports two CRDs of one kind.
					f := crd.Finding(plan.Error, code.DuplicateConflict,
						fmt.Sprintf("has the name %s, and so does %s; the server serves only one of them", name, holder.text), "Rename one")
					f.Origin = crd.Desired.OriginOf("spec.names." + field)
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
func servedNames(d *model.Desired, crds []*model.DesiredItem) map[nameClaim]nameHolder {
	holders := map[nameClaim]nameHolder{}
	for _, kind := range d.Catalog.Kinds {
		if item := d.ByRef[meta.CRDRef(kind.CRDName())]; item != nil && (item.Desired == nil || slices.Contains(crds, item)) {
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
