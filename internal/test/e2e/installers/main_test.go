// Package installers_test tests working beside Helm, Flux, Argo CD, platforms and operators: adoption, shared fields,
// handing over, and capture.
package installers_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
