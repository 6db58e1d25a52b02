package code

import (
	"dunnage.dev/dunnage/plan"
)

// The codes of a stack.
const (
	LeftStack plan.Code = "left-stack"
)
