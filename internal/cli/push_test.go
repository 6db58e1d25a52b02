package cli

import (
	"io"
	"log"
	"net/http/httptest"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/rogpeppe/go-internal/testscript"
)

func TestPush(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	params := scripts("testdata/push")
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("REGISTRY", "oci://"+server.Listener.Addr().String())
		return setUp(env)
	}
	testscript.Run(t, params)
}
