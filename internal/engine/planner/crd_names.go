package planner

import (
	"fmt"
	"slices"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// groupName is a name in an API group. Kinds and resources have separate sets of names.
type groupName struct {
	group, name string
	isKind      bool
}

// nameUser is the CRD that has a name.
type nameUser struct {
	// kind is set only for a CRD of the bundle.
	kind        string
	description string
}

// NameConflicts finds those of the CRDs that ask for a name which another CRD of their group has,
// among them or in the cluster. The API server accepts both CRDs, and never serves the second.
func NameConflicts(d *model.Desired, crds []*model.DesiredItem) (findings plan.Findings) {
	users := servedNames(d, crds)
	for _, crd := range crds {
		names := crd.CRD.Spec.Names
		reserve := func(field string, isKind bool, requested ...string) {
			for _, name := range requested {
				key := groupName{crd.CRD.Spec.Group, name, isKind}
				user, taken := users[key]
				switch {
				case !taken:
					users[key] = nameUser{kind: names.Kind, description: fmt.Sprintf("%s at %s", crd.Ref.Name, crd.Origin())}
				case name != "" && user.kind != names.Kind: // parseCRDs reports two CRDs of one kind.
					summary := fmt.Sprintf("has the name %s, and so does %s; the server serves only one of them", name, user.description)
					f := crd.Finding(plan.Error, code.DuplicateConflict, summary, "Rename one")
					f.Origin = crd.Desired.OriginOf("spec.names." + field)
					findings = append(findings, f)
				}
			}
		}
		reserve("plural", false, names.Plural)
		reserve("singular", false, names.Singular)
		reserve("shortNames", false, names.ShortNames...)
		reserve("kind", true, names.Kind)
		reserve("listKind", true, names.ListKind)
	}
	return findings
}

// servedNames returns the names that are in use in the cluster, except those of the CRDs that the run changes or may remove.
func servedNames(d *model.Desired, changed []*model.DesiredItem) map[groupName]nameUser {
	users := map[groupName]nameUser{}
	for _, kind := range d.Catalog.Kinds {
		item := d.ByRef[meta.CRDRef(kind.CRDName())]
		mayBeRemoved := item != nil && item.Desired == nil
		if mayBeRemoved || slices.Contains(changed, item) {
			continue
		}
		user := nameUser{description: kind.CRDName() + " in the cluster"}
		users[groupName{kind.Group, kind.Kind, true}] = user
		for _, name := range append([]string{kind.Plural}, kind.Aliases...) {
			users[groupName{kind.Group, name, false}] = user
		}
	}
	return users
}
