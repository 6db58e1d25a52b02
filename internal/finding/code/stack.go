package code

import (
	"dunnage.dev/dunnage/plan"
)

// The codes of a stack.
const (
	InvalidStack plan.Code = "invalid-stack"
	LeftStack    plan.Code = "left-stack"
)
