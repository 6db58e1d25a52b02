package cli

import (
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// A backup's name is not known beforehand, so these scripts also have:
//
//	matched VARIABLE REGEXP   set a variable to the first group that matches stdout
func TestBackupScripts(t *testing.T) {
	params := scripts("testdata/backup")
	params.Cmds["matched"] = plain(2, func(ts *testscript.TestScript, args []string) {
		match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
		if len(match) < 2 {
			ts.Fatalf("nothing in stdout matches %s", args[1])
		}
		ts.Setenv(args[0], match[1])
	})
	testscript.Run(t, params)
}
