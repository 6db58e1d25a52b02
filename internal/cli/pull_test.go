//go:build !nosandbox && linux

package cli_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/cli/clitest"
	"dunnage.dev/dunnage/internal/sandbox/image/imagetest"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/internal/test/fixture/operator"
)

// TestPull runs scripts with both versions of the fixture operator as images. $FROM takes every image from their registry.
func TestPull(t *testing.T) {
	sandboxtest.NeedsNamespaces(t)
	t.Parallel()
	registry, program, cache := imagetest.NewRegistry(t), imagetest.Self(t, "/manager"), t.TempDir()
	for _, version := range []int{1, 2} {
		config := imagetest.Config{Entrypoint: operator.Command("/manager", version), User: "65532"}
		registry.Push(fixture.Image(version), imagetest.New(t, config, program))
	}
	f := fixture.New("pull.example.com", "default")
	scripts := clitest.Scripts("testdata/pull")
	scripts.Setup = func(env *testscript.Env) error {
		env.Setenv("FROM", "--image-from="+registry.From())
		env.Setenv("HOME", env.WorkDir)
		env.Setenv("XDG_CACHE_HOME", cache)
		env.Setenv("PASSWORD", fixture.Password)
		for name, objects := range map[string][]*unstructured.Unstructured{
			"v1.yaml":      f.Operator(fixture.Options{}),
			"v2.yaml":      f.Operator(fixture.Options{Version: 2, Restarts: true, Lossy: true}),
			"objects.yaml": {f.Widget("theirs", fixture.V1alpha1, 2)},
			"idle.yaml":    append(f.Operator(fixture.Options{Gadgets: true, ScaledToZero: true}), f.Gadget("first")),
			"absent.yaml":  f.Operator(fixture.Options{Image: "example.com/absent:1"}),
		} {
			if err := os.WriteFile(filepath.Join(env.WorkDir, name), fixture.YAML(objects...), 0o644); err != nil {
				return err
			}
		}
		return clitest.SetUp(env)
	}
	testscript.Run(t, scripts)
}
