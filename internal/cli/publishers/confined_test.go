package publishers

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"dunnage.dev/dunnage/internal/cli/clitest"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestConfinedScripts(t *testing.T) {
	sandboxtest.NeedsNamespaces(t)
	testscript.Run(t, clitest.Scripts("testdata/confined"))
}
