package code

import "dunnage.dev/dunnage/plan"

// Findings about the write fence of a CRD.
const (
	NotFenced  plan.Code = "not-fenced"
	FenceStays plan.Code = "fence-stays"
)
