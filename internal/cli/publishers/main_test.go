// Package publishers tests the commands for those who publish a bundle: check, split, capture, apis and push.
package publishers

import (
	"testing"

	"dunnage.dev/dunnage/internal/cli/clitest"
)

func TestMain(m *testing.M) { clitest.Main(m) }
