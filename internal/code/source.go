package code

import "dunnage.dev/dunnage/plan"

// Findings about the files of a source.
const (
	InvalidSyntax      plan.Code = "invalid-syntax"
	DuplicateKey       plan.Code = "duplicate-key"
	UnrenderedTemplate plan.Code = "unrendered-template"
	LimitExceeded      plan.Code = "limit-exceeded"
)
