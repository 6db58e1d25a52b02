package work

import "dunnage.dev/dunnage/internal/object/catalog"

// Owners is what a run knows of the owner references that it has to move.
type Owners struct {
	Kinds []*Unserving
	// Unlisted is what the user has been told could not be searched.
	Unlisted []Unlisted
	// Blocked is set when a webhook that does not answer is in the way of a write.
	Blocked bool
}

// Unserving is a kind whose CRD stops serving versions. The garbage collector looks an owner
// up in the version that a reference names. Until it learns that the version has gone, it takes
// the 404 for the owner's end and deletes the dependant; from then on it never collects it.
type Unserving struct {
	// Kind has the versions that stay served. References move to the first.
	Kind catalog.Kind
	// Pending is set when that one is a storage version which is not served yet.
	Pending bool
	// Versions are those that go. A run that did not finish may have taken them already.
	Versions []string
	// Elsewhere is set when another installer takes them away.
	Elsewhere bool
	// Early is set when they go before the controller is replaced, and Outlived when instances stay after it is removed.
	Early, Outlived bool
	// Going are the instances that the run deletes, and whose dependants go with them.
	Going []Resident
	// Dependants is how many the plan found, and Required are those that it cannot leave as they are.
	Dependants int
	Required   []Resident
}
