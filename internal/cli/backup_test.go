package cli_test

import (
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"dunnage.dev/dunnage/internal/cli/clitest"
)

// A backup's name is not known beforehand, so these scripts also have:
//
//	matched VARIABLE REGEXP   set a variable to the first group that matches stdout
func TestBackupScripts(t *testing.T) {
	params := clitest.Scripts("testdata/backup")
	params.Cmds["matched"] = clitest.Plain(2, func(ts *testscript.TestScript, args []string) {
		match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
		if len(match) < 2 {
			ts.Fatalf("nothing in stdout matches %s", args[1])
		}
		ts.Setenv(args[0], match[1])
	})
	testscript.Run(t, params)
}
