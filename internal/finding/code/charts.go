package code

import "dunnage.dev/dunnage/plan"

// Findings about what a run fails to carry over from the last run.
const (
	GeneratedSecret plan.Code = "generated-secret"
	NoValuesToReuse plan.Code = "no-values-to-reuse"
	SuspiciousPrune plan.Code = "suspicious-prune"
)
