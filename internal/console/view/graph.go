package view

import (
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// Graph is the releases, and what they need of each other.
type Graph struct {
	Releases
	Needs []Need `json:"needs"`
}

// Need says that objects of one release use those of another in one way.
type Need struct {
	Release plan.Release `json:"release"`
	On      plan.Release `json:"on"`
	// Object is the first of the objects of On that is used. It is zero for a kind that a controller registers.
	Object bundle.Ref `json:"object,omitzero"`
	// Reason describes that first use, in a clause in which "it" is On. Count is the number of such uses.
	Reason string `json:"reason"`
	Count  int    `json:"count"`
	// Soft is set if the release can be installed without the other.
	Soft bool `json:"soft,omitempty"`
}
