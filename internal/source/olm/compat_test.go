package olm

import (
	"testing"

	"dunnage.dev/dunnage/internal/test/compat"
)

func TestCompatibility(t *testing.T) {
	s := compat.Surface{}
	s.JSON("an OLM bundle's memo", memo{})
	s.Keep(t)
}
