package backup

import (
	"testing"

	"dunnage.dev/dunnage/internal/test/compat"
)

func TestCompatibility(t *testing.T) {
	s := compat.Surface{}
	s.JSON("a line", line{})
	s.JSON("the head's info", Info{})
	s.Keep(t)
}
