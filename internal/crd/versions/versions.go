// Package versions describes the versions that a run stops serving, for the sake of the owner references that name them.
//
// The garbage collector looks an owner up in the version that a reference names. Until it learns that the version has gone,
// it takes the 404 to mean that the owner is deleted, and deletes the dependent. Once it has learnt, it never collects the dependent.
// So the references move first. The planner says which versions go, and package ownerrefs moves the references.
package versions

import (
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/plan"
)

// Removal is a kind whose CRD stops serving some versions.
type Removal struct {
	// Kind has the versions that stay served. References move to the first.
	Kind catalog.Kind
	// Pending is set if that first version is a storage version which is not served yet.
	Pending bool
	// Versions are those that stop being served. A run that did not finish may have removed them already.
	Versions []string
	// Elsewhere is set if another installer removes the versions.
	Elsewhere bool
	// Early is set if the versions are removed before the controller is replaced.
	Early bool
	// Outlived is set when custom resources stay after the controller is removed.
	Outlived bool
	// Deleted are the custom resources that the run deletes, and whose dependents go with them.
	Deleted []catalog.Object
	// Dependents is how many dependents the plan found. Required are those that it cannot leave as they are.
	Dependents int
	Required   []catalog.Object
}

// Move is a request to move owner references off some versions.
type Move struct {
	Removals []Removal
	// Narrowed has the CRDs that the run narrows, by name. A dependent may be of one of their kinds.
	Narrowed map[string]Narrowing
	// Allow has the losses that the user accepts.
	Allow []plan.Permit
	// Reported are the kinds of which the user has been told that they cannot be searched.
	Reported []catalog.Unlisted
}

// Narrowing is a change to a CRD for which the run judges the stored objects, and backs them up before any loss.
type Narrowing struct {
	// Converts is set if the CRD has a conversion webhook before or after it.
	Converts bool
}
