// Package crds_test tests changing a CRD: widening, narrowing, the write fence, and conversion between versions.
package crds_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
