package backup

import (
	"testing"

	"dunnage.dev/dunnage/internal/test/compat"
	"dunnage.dev/dunnage/plan"
)

func TestCompatibility(t *testing.T) {
	s := compat.Surface{}
	s.JSON("a line", line{})
	s.JSON("the head's info", plan.BackupInfo{})
	s.Keep(t)
}
