package sandboxtest

import (
	"os"
	"testing"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/runtime"
)

// NeedsNamespaces skips a test that confines a Pod, on a system that does not allow that. If the variable
// DUNNAGE_TEST_NAMESPACES is set, as it is in CI, the test fails instead.
func NeedsNamespaces(t testing.TB) {
	t.Helper()
	if !sandbox.Available {
		t.Skip(sandbox.ErrUnavailable) // The check starts this program again, which in this build would run the tests.
	}
	switch err := runtime.Check(); {
	case err == nil:
	case os.Getenv("DUNNAGE_TEST_NAMESPACES") != "":
		t.Fatal(err)
	default:
		t.Skip(err)
	}
}
