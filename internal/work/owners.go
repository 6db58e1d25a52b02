package work

import "dunnage.dev/dunnage/internal/catalog"

// Unserving is a kind whose CRD stops serving versions. The garbage collector looks an owner
// up in the version that a reference names. Until it learns that the version has gone, it takes
// the 404 for the owner's end and deletes the dependant; from then on it never collects it.
type Unserving struct {
	// Kind has the versions that stay served. References move to the first.
	Kind catalog.Kind
	// Versions are those that go. There may be none left, after a run that did not finish.
	Versions []string
	// Elsewhere is set when another installer takes them away, or an earlier run has.
	Elsewhere bool
	// Early is set when they go before the controller is replaced, and Outlived when instances stay after it is removed.
	Early, Outlived bool
	// Going are the instances that the run deletes, and whose dependants go with them.
	Going []Resident
	// Dependants is how many the plan found, and Required are those that it cannot leave as they are.
	Dependants int
	Required   []Resident
}
