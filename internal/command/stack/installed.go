package stack

import (
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/plan"
)

// Installed is a release with the objects that it has applied. It need not be in a stack.
type Installed struct {
	Release plan.Release
	Bundle  *bundle.Bundle
}

// Use says that objects of one release use those of another in one way.
type Use struct {
	User, Provider plan.Release
	// Provided is the first of the provider's objects that is used so. It is zero for a kind that the provider's controller registers.
	Provided bundle.Ref
	// Reason describes that first use, in a clause in which "its" is the provider's. Count is the number of such uses.
	Reason string
	Count  int
	// Essential is set if the user cannot be installed without the provider.
	Essential bool
}

// UsesAmong finds what releases use of each other, by the rules that order a stack. It makes no request.
func UsesAmong(installed []Installed, served *catalog.Catalog) (uses []Use) {
	members := make([]*member, len(installed))
	for i, release := range installed {
		members[i] = &member{Release: &Release{Release: release.Release}, bundle: release.Bundle}
	}
	findUses(members, place(members, served))
	type way struct {
		provider *member
		relation relation
	}
	for _, m := range members {
		positions := map[way]int{}
		for _, u := range m.uses {
			key := way{u.provider, u.relation}
			if _, known := positions[key]; !known {
				positions[key] = len(uses)
				uses = append(uses, Use{
					User: m.id(), Provider: u.provider.id(), Provided: u.provided, Reason: u.reason(), Essential: u.relation.isEssential(),
				})
			}
			uses[positions[key]].Count++
		}
	}
	return uses
}
