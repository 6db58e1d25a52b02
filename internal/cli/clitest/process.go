package clitest

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/cli"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

const programName = "dunnage"

// Program makes this process the program dunnage, and exits.
func Program() {
	os.Exit(cli.Run(context.Background(), os.Args, cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}

// Child runs the program dunnage, and exits, if Run has started this process. Otherwise it returns.
// The TestMain of a package that uses Run calls it first.
func Child() {
	sandboxtest.Children()
	if os.Args[0] == programName {
		Program()
	}
}

// Run carries out a command line in a process of its own, since the program sets globals that other tests read.
func Run(t testing.TB, args ...string) (exit int, stdout, stderr string) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	var out, errs strings.Builder
	command := exec.CommandContext(t.Context(), self, args...)
	command.Args[0], command.Stdout, command.Stderr = programName, &out, &errs
	if err := command.Run(); command.ProcessState == nil {
		t.Fatal(err)
	}
	// The race detector reports in the process that it watches, and most callers expect some failures.
	if strings.Contains(errs.String(), "WARNING: DATA RACE") {
		t.Error(&errs)
	}
	return command.ProcessState.ExitCode(), out.String(), errs.String()
}
