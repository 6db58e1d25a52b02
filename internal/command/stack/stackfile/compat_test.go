package stackfile

import (
	"testing"

	"dunnage.dev/dunnage/internal/test/compat"
)

func TestCompatibility(t *testing.T) {
	s := compat.Surface{}
	s.Input("stack file", document{})
	s.KeepUnlessExplained(t)
}
