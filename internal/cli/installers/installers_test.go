// Package installers tests the command line beside the real helm and kubectl.
package installers

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"

	"dunnage.dev/dunnage/internal/cli/clitest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

// exampleImage is the placeholder for Dunnage's image in examples/guides.
const exampleImage = "registry.example.com/dunnage:1"

// These scripts work beside the real helm and kubectl. They have $CORPUS, if
// DUNNAGE_CORPUS is set, and also:
//
//	own-cluster      point KUBECONFIG at a new sandbox, whose Pods run dunnage for the examples' image
//	copy FROM TO     copy a folder
func TestInstallerScripts(t *testing.T) {
	params := clitest.Scripts("testdata")
	corpus := os.Getenv("DUNNAGE_CORPUS")
	params.Setup = func(env *testscript.Env) (err error) {
		env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
		if corpus != "" {
			path, err := filepath.Abs(corpus)
			if err != nil {
				return err
			}
			env.Setenv("CORPUS", path)
		}
		return clitest.SetUp(env)
	}
	params.Condition = func(condition string) (bool, error) { return condition == "corpus" && corpus != "", nil }
	params.Cmds["own-cluster"] = clitest.Plain(0, func(ts *testscript.TestScript, _ []string) {
		program, err := exec.LookPath("dunnage")
		ts.Check(err)
		own := sandboxtest.Start(clitest.T(ts), sandbox.Options{Run: []sandbox.Run{{Image: exampleImage, Command: []string{program}}}})
		ts.Check(own.WriteKubeconfig(ts.MkAbs("own.kubeconfig")))
		ts.Setenv("KUBECONFIG", ts.MkAbs("own.kubeconfig"))
	})
	params.Cmds["copy"] = clitest.Plain(2, func(ts *testscript.TestScript, args []string) {
		ts.Check(os.CopyFS(ts.MkAbs(args[1]), os.DirFS(ts.MkAbs(args[0]))))
	})
	testscript.Run(t, params)
}
