// Package refusal carries a finding as an error, for bad input that stops the
// loading of a source from deep inside a call.
package refusal

import (
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// Error is a finding that ends the loading of one source.
type Error struct {
	Finding plan.Finding
}

// New returns a refusal that is about a file or location as a whole.
func New(code plan.Code, file, summary, hint string) *Error {
	return &Error{plan.Finding{
		Severity: plan.Error, Code: code, Origin: bundle.Origin{File: file}, Summary: summary, Hint: hint,
	}}
}

func (e *Error) Error() string {
	return e.Finding.Origin.String() + ": " + e.Finding.Summary
}
