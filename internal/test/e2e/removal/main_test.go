// Package removal_test tests deleting and pruning, and that neither loses a volume, a dependent or a value that someone
// else wrote.
package removal_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
