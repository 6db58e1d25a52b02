package dunnage_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/test/e2e"
)

func TestMain(m *testing.M) { e2e.Main(m) }
