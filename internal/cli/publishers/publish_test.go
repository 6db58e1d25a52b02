package publishers

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"dunnage.dev/dunnage/internal/cli/clitest"
)

func TestPublishersScripts(t *testing.T) { testscript.Run(t, clitest.Scripts("testdata/publish")) }
