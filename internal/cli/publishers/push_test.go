package publishers

import (
	"io"
	"log"
	"net/http/httptest"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/rogpeppe/go-internal/testscript"

	"dunnage.dev/dunnage/internal/cli/clitest"
)

func TestPush(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	params := clitest.Scripts("testdata/push")
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("REGISTRY", "oci://"+server.Listener.Addr().String())
		return clitest.SetUp(env)
	}
	testscript.Run(t, params)
}
