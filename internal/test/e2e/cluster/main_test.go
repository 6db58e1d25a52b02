// Package cluster_test tests what real clusters do to a run: owner references, webhooks, quotas, outages and immutable
// fields.
package cluster_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
