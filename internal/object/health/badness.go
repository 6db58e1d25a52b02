package health

import (
	"slices"

	"dunnage.dev/dunnage/plan"
)

// Badness ranks a health value: the worse, the higher. The empty value is lowest.
func Badness(health plan.Health) int {
	return slices.Index([]plan.Health{plan.Ready, plan.Unknown, plan.Progressing, plan.Terminating, plan.Missing, plan.Failing}, health)
}
