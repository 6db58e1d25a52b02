package view

import (
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// Object is one object of the cluster.
type Object struct {
	Ref         bundle.Ref `json:"object"`
	DisplayName string     `json:"displayName,omitempty"`
	Description string     `json:"description,omitempty"`
	// Health is empty for an object that reports none.
	Health     plan.Health       `json:"health,omitempty"`
	Message    string            `json:"message,omitempty"`
	Created    time.Time         `json:"created,omitzero"`
	Deleted    time.Time         `json:"deleted,omitzero"`
	Releases   []plan.Release    `json:"releases,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	Finalizers []string          `json:"finalizers"`
	Conditions []Condition       `json:"conditions"`
	Events     Part[Event]       `json:"events"`
	Owners     []Link            `json:"owners"`
	// Dependents are the objects that it owns.
	Dependents Part[Link] `json:"dependants"`
	// Needs are the objects that its spec names, and those that its release applies before it. NeededBy is the reverse.
	Needs    Part[Link] `json:"needs"`
	NeededBy Part[Link] `json:"neededBy"`
	YAML     string     `json:"yaml"`
}

// Part is a list that is read separately from the rest of a page, so that it can fail on its own.
type Part[T any] struct {
	Items []T `json:"items"`
	// Omitted counts the items that are left out.
	Omitted  int      `json:"omitted,omitempty"`
	Problems []string `json:"problems,omitempty"`
	// Deferred is set when a quick read has left the list out.
	Deferred bool `json:"-"`
}

// Link is a related object.
type Link struct {
	Node
	Reason string      `json:"reason,omitempty"`
	Health plan.Health `json:"health,omitempty"`
}

// Condition is one of status.conditions.
type Condition struct {
	Type    string    `json:"type"`
	Status  string    `json:"status"`
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

// Event is one Event about an object.
type Event struct {
	Type    string    `json:"type"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Source  string    `json:"source,omitempty"`
	Count   int       `json:"count"`
	Last    time.Time `json:"last"`
}
