package plan

import (
	"slices"

	"dunnage.dev/dunnage/bundle"
)

// Severity says what a finding means for the run.
type Severity string

// The severities of a finding.
const (
	Error     Severity = "error"     // The run is refused.
	Warning   Severity = "warning"   // The run goes ahead.
	Accepted  Severity = "accepted"  // An error that a Permit accepts.
	Unchecked Severity = "unchecked" // A check that could not be made beforehand.
)

// Code names a kind of finding. Codes are stable; docs/reference/findings.md lists them.
type Code string

// Finding is one thing that the user should know before or after a run.
type Finding struct {
	Severity Severity      `json:"severity"`
	Code     Code          `json:"code"`
	Ref      bundle.Ref    `json:"object,omitzero"`
	Origin   bundle.Origin `json:"origin,omitzero"`
	// Summary is the cause, in one line. It need not repeat Ref or Origin.
	Summary string `json:"summary"`
	// Details are further lines, such as the fields that differ.
	Details []string `json:"details,omitempty"`
	// Field is the path of the field that the finding is about, if it is about one.
	Field string `json:"field,omitempty"`
	// Affected names the first few of the objects, other than Ref, that the finding is about.
	Affected []bundle.Ref `json:"affected,omitempty"`
	// AllAffected is the whole list, for a finding about a removal that has more objects than Affected names. Otherwise it may be nil.
	AllAffected []bundle.Ref `json:"-"`
	// Detailed are the objects of Affected that have a line of their own in Details, so a report need not name them again.
	Detailed []bundle.Ref `json:"-"`
	// Count is the number of affected objects, including those that Affected leaves out. It is zero if they were not counted.
	// Digest identifies that whole set of objects, whatever their order.
	Count  int    `json:"count,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Hint says what the user can do next, and names the flags of the command line.
	Hint string `json:"hint,omitempty"`
	// Remedies is the hint as data, if the hint offers a setting. Other front ends, such as the controller, build their
	// own hint from it.
	Remedies []Remedy `json:"remedies,omitempty"`
}

// Remedy is one way to answer a finding.
type Remedy struct {
	// Action says what to do, and names no flag. It is empty for a further setting that the remedy before it needs.
	Action string `json:"action,omitempty"`
	// Setting is the option that does it in the next run, if there is one. It is spelt as its flag is, such as
	// "keep-volumes".
	Setting string `json:"setting,omitempty"`
	// Value is the setting's value, if it takes one. The setting "allow" has a Permit instead.
	Value  string `json:"value,omitempty"`
	Permit Permit `json:"permit,omitzero"`
}

// Findings is everything that was found in one run.
type Findings []Finding

// Refused reports whether any finding is an error.
func (fs Findings) Refused() bool {
	return slices.ContainsFunc(fs, func(f Finding) bool { return f.Severity == Error })
}

// Permit accepts one finding on one object. It has no effect on a finding whose
// hint does not offer it.
type Permit struct {
	Code Code `json:"code"`
	// Object is "name", "namespace/name", "Kind/name" or "Kind/namespace/name".
	// Empty means every object, and is valid only in a run that asks for confirmation.
	Object string `json:"object"`
}
