// Package manual tests the manual: its links, and the console sessions that its pages show.
package manual

import (
	"testing"

	"dunnage.dev/dunnage/internal/cli/clitest"
)

func TestMain(m *testing.M) { clitest.Main(m) }
