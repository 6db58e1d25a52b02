package model

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// EarlierForms is an object as earlier bundles gave it. A form is nil if it is not known.
type EarlierForms struct {
	// Recorded is the form in the inventory: the last that a run applied, or was about to.
	Recorded *unstructured.Unstructured
	// LastGood and Tried are set only if the latest revision has not succeeded. They are the form
	// in the last revision that did, and those in the revisions since.
	LastGood *unstructured.Unstructured
	Tried    []*unstructured.Unstructured
}

// All returns every form that the live object may stem from.
func (e EarlierForms) All() []*unstructured.Unstructured {
	all := append([]*unstructured.Unstructured{e.Recorded, e.LastGood}, e.Tried...)
	return slices.DeleteFunc(all, func(form *unstructured.Unstructured) bool { return form == nil })
}
