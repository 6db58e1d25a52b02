// Package clitest runs what users type, as scripts or as single commands, against a sandbox.
package clitest

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/apimachinery/pkg/util/rand"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// Main is the TestMain of a package with scripts. It lets the test binary run as the program dunnage.
func Main(m *testing.M) {
	sandboxtest.Children()
	programs := map[string]func(){programName: Program, "kubectl-dunnage": Program, "kubectl_complete-dunnage": Program}
	testscript.Main(sandboxtest.Wrap(m), programs)
}

// Command is a command that a script can use.
type Command = func(ts *testscript.TestScript, neg bool, args []string)

// Scripts returns the parameters that run the scripts of a folder.
//
// Each script has the files of clitest/testdata/common, and the project's examples under
// $EXAMPLES. $NS is a name of its own, for its namespace and its API group; it
// is replaced in the script's files too. Beyond testscript's commands, it has:
//
//	exits N PROGRAM ARG...   run a program, and want this exit code
//	cluster                  point KUBECONFIG at the shared sandbox
//	writes                   print the write requests through KUBECONFIG since the last call
//	hangup                   close the server that KUBECONFIG names
//	stall TEXT               never answer a write whose path holds this text
//	stalled                  wait until a write has been held up
//	kube apply FILE          apply objects as another user
//	kube has OBJECT JSONPATH VALUE   wait for a value; OBJECT is APIVERSION KIND [NAMESPACE/]NAME
//	kube absent OBJECT       want that an object does not exist now
//	kube delete OBJECT       delete an object, and wait until it has gone
//	await FILE               wait until a file exists
//	json FILE JSONPATH VALUE want one JSON document with this value
//	replace FILE OLD NEW     change a file; NEW may have the escapes of a Go string
func Scripts(dir string) testscript.Params {
	return testscript.Params{
		Dir: dir, Setup: SetUp, RequireUniqueNames: true,
		Cmds: map[string]Command{
			"exits":   Plain(2, exits),
			"cluster": Plain(0, connect),
			"writes":  Plain(0, printWrites),
			"hangup":  Plain(0, func(ts *testscript.TestScript, _ []string) { sceneOf(ts).front.close() }),
			"stall":   Plain(1, stall),
			"stalled": Plain(0, awaitStall),
			"kube":    Plain(2, kubeCommand),
			"await":   Plain(1, awaitFile),
			"json":    Plain(3, checkJSON),
			"replace": Plain(3, replace),
		},
	}
}

// Plain makes a command that cannot be negated, and takes at least so many arguments.
func Plain(least int, do func(*testscript.TestScript, []string)) Command {
	return func(ts *testscript.TestScript, neg bool, args []string) {
		if neg || len(args) < least {
			ts.Fatalf("want no ! and at least %d arguments", least)
		}
		do(ts, args)
	}
}

// scene is what one script's commands share.
type scene struct {
	t     testing.TB
	front *front
}

func sceneOf(ts *testscript.TestScript) *scene { return ts.Value(scene{}).(*scene) }

// T returns the test that runs a script.
func T(ts *testscript.TestScript) testing.TB { return sceneOf(ts).t }

// checkout returns the root of the module, which is above the folder of every test.
func checkout() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the test does not run inside the module")
}

// SetUp gives a script its variables and its files.
func SetUp(env *testscript.Env) error {
	env.Values[scene{}] = &scene{t: env.T().(testing.TB)}
	name := "t" + rand.String(8)
	env.Setenv("NS", name)
	root, err := checkout()
	if err != nil {
		return err
	}
	env.Setenv("EXAMPLES", filepath.Join(root, "examples"))
	if err := os.CopyFS(env.WorkDir, os.DirFS(filepath.Join(root, "internal/cli/clitest/testdata/common"))); err != nil {
		return err
	}
	return filepath.WalkDir(env.WorkDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(path, []byte(strings.ReplaceAll(string(data), "$NS", name)), 0o644)
	})
}

func exits(ts *testscript.TestScript, args []string) {
	WantExit(ts, args[0], ts.Exec(args[1], args[2:]...))
}

// WantExit fails the script unless a program's error has the wanted exit code.
func WantExit(ts *testscript.TestScript, want string, err error) {
	code := 0
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != want {
		ts.Fatalf("exit code %d, want %s", code, want)
	}
}

func awaitFile(ts *testscript.TestScript, args []string) {
	sandboxtest.Eventually(sceneOf(ts).t, func() error {
		_, err := os.Stat(ts.MkAbs(args[0]))
		return err
	})
}

func replace(ts *testscript.TestScript, args []string) {
	text := ts.ReadFile(args[0])
	if !strings.Contains(text, args[1]) {
		ts.Fatalf("%s does not hold %q", args[0], args[1])
	}
	with, err := strconv.Unquote(`"` + strings.ReplaceAll(args[2], `"`, `\"`) + `"`)
	ts.Check(cmp.Or(err, os.WriteFile(ts.MkAbs(args[0]), []byte(strings.ReplaceAll(text, args[1], with)), 0o644)))
}
