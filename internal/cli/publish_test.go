package cli

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestPublishersScripts(t *testing.T) { testscript.Run(t, scripts("testdata/publish")) }
