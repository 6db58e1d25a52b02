package tally

import "fmt"

// maxLines bounds the lines under one finding or step.
const maxLines = 30

// Lines bounds the lines under a finding or a step, and says how many it has left out.
func Lines(lines []string) []string {
	if len(lines) <= maxLines {
		return lines
	}
	return append(lines[:maxLines:maxLines], fmt.Sprintf("and %d more", len(lines)-maxLines))
}
