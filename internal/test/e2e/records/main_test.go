// Package records_test tests a release's record and lock: damage, encryption, and webhooks that block them.
package records_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
