//go:build !nosandbox

package sandbox_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/toolbox"
)

func TestTheReportNamesASimulatedServiceThatAPodCalled(t *testing.T) {
	sandboxtest.NeedsNamespaces(t)
	t.Parallel()
	box := sandboxtest.Start(t, sandbox.Options{Run: []sandbox.Run{{Image: local, Command: []string{must(os.Executable()), toolbox.Marker}}}})
	s := sceneIn(t, box, "unanswered")
	s.addNamespace()
	s.service("database", 5432)
	s.pod("database", `containers: [{name: main, image: "example.com/database:9"}]`)
	// The caller restarts, and so calls again, until the Service has its endpoint.
	s.pod("caller", `containers: [{name: main, image: %s, args: ["get database:443/"]}]`, local)
	const want = "Service $NS/database: did not answer a call from a Pod, because its image is simulated; " +
		"to run it, add --pull=example.com/database:9"
	sandboxtest.Eventually(t, func() error {
		if got := s.warnings(); !strings.Contains(got, want) {
			return fmt.Errorf("the warnings are %q", got)
		}
		return nil
	})
}
