// Package stacks tests the commands of a stack.
package stacks

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"dunnage.dev/dunnage/internal/cli/clitest"
)

func TestMain(m *testing.M) { clitest.Main(m) }

func TestStackScripts(t *testing.T) {
	params := clitest.Scripts("testdata")
	corpus := os.Getenv("DUNNAGE_CORPUS")
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("CORPUS", corpus)
		return clitest.SetUp(env)
	}
	params.Condition = func(name string) (bool, error) { return name == "corpus" && corpus != "", nil }
	testscript.Run(t, params)
}
