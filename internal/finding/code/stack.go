package code

import (
	"dunnage.dev/dunnage/plan"
)

// The codes of a stack.
const (
	InvalidStack plan.Code = "invalid-stack"
	WrongContext plan.Code = "wrong-context"
	LeftStack    plan.Code = "left-stack"
)
