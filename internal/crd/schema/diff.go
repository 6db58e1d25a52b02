package schema

import (
	"slices"
	"strconv"
	"strings"
)

// Effect says what a change means for objects and their clients.
type Effect int

// The effects of a change, from the mildest.
const (
	Cosmetic  Effect = iota + 1 // It changes what people read, and no more.
	Widens                      // The CRD still accepts every object that it did, and prunes no more from it.
	Narrows                     // An object may lose a field or fail validation, or the change is not understood.
	Forbidden                   // The server refuses it on an established CRD.
)

// String returns the effect's name in lower case.
func (e Effect) String() string {
	switch e {
	case Cosmetic:
		return "cosmetic"
	case Widens:
		return "widens"
	case Narrows:
		return "narrows"
	case Forbidden:
		return "forbidden"
	}
	return "effect " + strconv.Itoa(int(e))
}

// Change is one difference between two CRDs.
type Change struct {
	// Version is empty for a change to the CRD as a whole.
	Version string
	// Field is a path in a custom resource, such as "spec.ports[*].name", for a change
	// to a schema. For a change to the CRD as a whole it is a path in the CRD.
	Field  string
	Effect Effect
	// Text is a line for a plan. For a change within a version, it does
	// not name the version.
	Text string
	// MovesStorage marks the change of the storage version.
	MovesStorage bool
	// WholeVersion marks the addition or removal of Version itself, which Text then names.
	WholeVersion bool
	// Removes marks a field or a version that goes, or a version that is no longer served.
	Removes bool
	// Minor marks a change that affects no object: a new optional field, or words that only people read.
	Minor bool

	// tolerable marks a change that is worth a scan, but after which every
	// object is still accepted and loses no field.
	tolerable bool
}

// Tightens reports whether the CRD may now reject an object, drop a field or fail a client.
func (c Change) Tightens() bool { return c.Effect >= Narrows && !c.tolerable }

// Line returns Text, followed by the versions that it applies to unless it names its version itself.
func (c Change) Line(moreVersions ...string) string {
	if c.Version == "" || c.WholeVersion {
		return c.Text
	}
	return c.Text + " (" + strings.Join(append([]string{c.Version}, moreVersions...), ", ") + ")"
}

// Diff is every difference between the specs of two CRDs, in a stable order.
type Diff struct {
	Changes []Change
}

// Empty reports whether the two specs mean the same and read the same.
func (d Diff) Empty() bool { return len(d.Changes) == 0 }

// Narrows reports whether any change is more than a widening.
func (d Diff) Narrows() bool {
	return slices.ContainsFunc(d.Changes, func(c Change) bool { return c.Effect >= Narrows })
}

// Forbidden returns the changes that the server would refuse.
func (d Diff) Forbidden() []Change {
	var out []Change
	for _, c := range d.Changes {
		if c.Effect == Forbidden {
			out = append(out, c)
		}
	}
	return out
}

// prunesOrRejects reports whether an object could be rejected or pruned.
func (d Diff) prunesOrRejects() bool {
	return slices.ContainsFunc(d.Changes, Change.Tightens)
}

func (d Diff) cosmetic() bool {
	return !slices.ContainsFunc(d.Changes, func(c Change) bool { return c.Effect != Cosmetic })
}

// widensIf returns Widens if ok, and otherwise Narrows.
func widensIf(ok bool) Effect {
	if ok {
		return Widens
	}
	return Narrows
}
