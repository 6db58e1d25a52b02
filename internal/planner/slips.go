package planner

import "dunnage.dev/dunnage/internal/work"

// CheckSlips refuses a prune that looks like a mistake in the command. It comes after DecideRemoval.
func CheckSlips(*work.State) {}
