package cli_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"dunnage.dev/dunnage/internal/cli/clitest"
)

func TestStackScripts(t *testing.T) { testscript.Run(t, clitest.Scripts("testdata/stack")) }
