package helm

import (
	"testing"

	"dunnage.dev/dunnage/internal/test/compat"
)

func TestCompatibility(t *testing.T) {
	s := compat.Surface{}
	s.JSON("a chart's memo", memo{})
	s.Keep(t)
}
