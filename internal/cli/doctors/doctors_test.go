// Package doctors tests doctor, and the commands that it prints.
package doctors

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"dunnage.dev/dunnage/internal/cli/clitest"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

// Doctor reads a whole cluster, so each script has its own. The scripts also have:
//
//	own-cluster            point KUBECONFIG at a new sandbox
//	repair CODE [WORD...]  give a shell the first command that the last doctor printed for that code, with these words added
func TestDoctorScripts(t *testing.T) {
	params := clitest.Scripts("testdata")
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("HOME", filepath.Join(env.WorkDir, "home"))
		return clitest.SetUp(env)
	}
	params.Cmds["own-cluster"] = clitest.Plain(0, func(ts *testscript.TestScript, _ []string) {
		own := sandboxtest.Start(clitest.T(ts), sandbox.Options{Run: sandboxtest.Runs()})
		ts.Check(own.WriteKubeconfig(ts.MkAbs("kubeconfig")))
		ts.Setenv("KUBECONFIG", ts.MkAbs("kubeconfig"))
	})
	params.Cmds["repair"] = clitest.Plain(1, func(ts *testscript.TestScript, args []string) {
		printed := regexp.MustCompile(`\[` + args[0] + `\].*\n(?:    .*\n)*?      ((?:dunnage|kubectl) .*)`)
		match := printed.FindStringSubmatch(ts.ReadFile("stdout"))
		if match == nil {
			ts.Fatalf("doctor has printed no command for %s", args[0])
		}
		ts.Check(ts.Exec("sh", "-c", match[1]+" "+strings.Join(args[1:], " ")))
	})
	testscript.Run(t, params)
}
