package code

import "dunnage.dev/dunnage/plan"

// Findings about what else is deleted with the objects that a run deletes.
const (
	DependentsDeleted   plan.Code = "dependents-deleted"
	DependentsKept      plan.Code = "dependents-kept"
	DependentsUnchecked plan.Code = "dependents-unchecked"
	VolumesUnchecked    plan.Code = "volumes-unchecked"
	AtRisk              plan.Code = "at-risk"
)
