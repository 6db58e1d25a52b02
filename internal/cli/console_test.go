package cli_test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"

	"dunnage.dev/dunnage/internal/cli/clitest"
)

// These scripts have one more command:
//
//	visit FILE PATH [TOKEN]   wait until a file has a console's address, and print the status and body of a page.
//	                          The token is by default the one in the address
func TestConsoleScripts(t *testing.T) {
	params := clitest.Scripts("testdata/console")
	params.Cmds["visit"] = clitest.Plain(2, visit)
	testscript.Run(t, params)
}

func visit(ts *testscript.TestScript, args []string) {
	var address [][]byte
	sandboxtest.Eventually(clitest.T(ts), func() error {
		output, err := os.ReadFile(ts.MkAbs(args[0]))
		if address = regexp.MustCompile(`(http://127\.0\.0\.1:\d+)(?:/\?token=(\w+))?`).FindSubmatch(output); address == nil {
			return errors.Join(err, errors.New("no address in: "+string(output)))
		}
		return nil
	})
	request, err := http.NewRequest(http.MethodGet, string(address[1])+args[1], nil)
	ts.Check(err)
	request.Header.Set("Authorization", "Bearer "+string(address[2]))
	if len(args) > 2 {
		request.Header.Set("Authorization", "Bearer "+args[2])
	}
	response, err := http.DefaultClient.Do(request)
	ts.Check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	ts.Check(err)
	_, err = io.WriteString(ts.Stdout(), response.Status+"\n"+string(body))
	ts.Check(err)
}
