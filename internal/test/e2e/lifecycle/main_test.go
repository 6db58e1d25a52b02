// Package lifecycle_test tests installing, upgrading and rolling back a release, with its hooks, its readiness and its
// approved plans.
package lifecycle_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
