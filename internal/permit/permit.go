// Package permit matches the user's permits with findings.
package permit

import (
	"slices"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// Covers reports whether one of the permits accepts a finding with this code on this object.
func Covers(permits []plan.Permit, code plan.Code, ref bundle.Ref) bool {
	return slices.ContainsFunc(permits, func(p plan.Permit) bool { return p.Code == code && names(p.Object, ref) })
}

func names(object string, ref bundle.Ref) bool {
	if kind, rest, ok := strings.Cut(object, "/"); ok && rest != "" && strings.EqualFold(kind, ref.Kind) && object != ref.Namespace+"/"+ref.Name {
		object = rest
	}
	return object == "" || object == ref.Name || object == ref.Namespace+"/"+ref.Name
}
