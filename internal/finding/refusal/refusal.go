// Package refusal carries a finding as an error, for bad input that stops the
// loading of a source from deep inside a call.
package refusal

import (
	"fmt"
	"strings"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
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

// Explained is New for a cause of several lines: the first line ends the summary,
// and the other lines become the details.
func Explained(code plan.Code, file, lead, cause, hint string) *Error {
	var lines []string
	for line := range strings.Lines(cause) {
		line = strings.TrimSpace(line)
		if line != "" {
			lines = append(lines, line)
		}
	}
	e := New(code, file, lead, hint)
	if len(lines) > 0 {
		e.Finding.Summary, e.Finding.Details = lead+": "+lines[0], lines[1:]
	}
	return e
}

// Escape returns the refusal of a path or link that leaves the source that contains it.
func Escape(source, path string) *Error {
	summary := fmt.Sprintf("%q leads out of the source", path)
	return New(code.UnsafePath, source, summary, "Publish the source with everything that it needs inside it.")
}

func (e *Error) Error() string {
	return e.Finding.Origin.String() + ": " + e.Finding.Summary
}

// First returns the first error among findings as a refusal, or nil if there is none.
func First(findings plan.Findings) error {
	for _, f := range findings {
		if f.Severity == plan.Error {
			return &Error{f}
		}
	}
	return nil
}
