// Package permit matches the user's permits with findings.
package permit

import (
	"errors"
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// Covers reports whether one of the permits accepts a finding with this code on this object.
func Covers(permits []plan.Permit, c plan.Code, ref bundle.Ref) bool {
	return slices.ContainsFunc(permits, func(p plan.Permit) bool { return p.Code == c && names(p.Object, ref) })
}

// names reports whether a permit's object, which is [KIND/][NAMESPACE/]NAME or empty for all, is this one.
func names(object string, ref bundle.Ref) bool {
	namespaced := ref.Namespace + "/" + ref.Name
	if object == namespaced {
		return true // The namespace may be called like the kind.
	}
	kind, rest, _ := strings.Cut(object, "/")
	if rest != "" && strings.EqualFold(kind, ref.Kind) {
		object = rest
	}
	return object == "" || object == ref.Name || object == namespaced
}

// CheckNamed refuses a permit for every object, unless someone is going to see which objects those are.
func CheckNamed(permits []plan.Permit, confirms bool) error {
	namesNoObject := func(p plan.Permit) bool { return p.Object == "" }
	if !confirms && slices.ContainsFunc(permits, namesNoObject) {
		return errors.New("a permit that names no object needs a run that asks for confirmation")
	}
	return nil
}

// CRDLosses are the findings that can be accepted in a change to a CRD.
func CRDLosses() []plan.Code {
	return []plan.Code{code.FieldInUse, code.ObjectsInvalid, code.RewriteLoses}
}

// Losses are the findings that can be accepted in a change to a release.
func Losses() []plan.Code {
	return append(CRDLosses(), code.ImmutableField, code.VolumeData, code.VolumesUnchecked, code.SuspiciousPrune, code.StrayWebhook)
}
