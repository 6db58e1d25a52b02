package crds_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func listsRequests(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/dump_requests") }

// beginPatch starts a write to a Thing, and returns once the server waits for its body. finish sends that, and awaits the answer.
func beginPatch(t *testing.T, s *e2e.Scene, name, patch string) (finish func() error) {
	client, err := rest.HTTPClientFor(s.Config)
	s.Check(err)
	body, send := io.Pipe()
	location := fmt.Sprintf("%s/apis/%s/v1/namespaces/%s/things/%s", s.Config.Host, s.Group, s.Namespace, name)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPatch, location, body)
	s.Check(err)
	request.Header.Set("Content-Type", "application/merge-patch+json")
	answered := make(chan error, 1)
	go func() {
		response, err := client.Do(request)
		if err == nil {
			err = response.Body.Close()
			if response.StatusCode != http.StatusOK {
				err = errors.New(response.Status)
			}
		}
		answered <- err
	}()
	c, err := kube.New(s.Config)
	s.Check(err)
	sandboxtest.Eventually(t, func() error {
		if writes, _ := c.WritesInFlight(t.Context(), schema.GroupResource{Group: s.Group, Resource: "things"}); writes.Len() != 1 {
			return fmt.Errorf("the writes under way are %v", writes)
		}
		return nil
	})
	return sync.OnceValue(func() error {
		_, err := io.WriteString(send, patch)
		return errors.Join(err, send.Close(), <-answered)
	})
}

func TestTheLastScanWaitsForAWriteThatTheServerHasUnderWay(t *testing.T) {
	s := e2e.NewScene(t)
	s.Kube.Apply(s.Things(e2e.Coloured), s.Thing("a", "size: 1"))
	finish := beginPatch(t, s, "a", `{"spec":{"colour":"teal"}}`)
	var looks atomic.Int64
	s.OnRequest(func(r *http.Request) error {
		if listsRequests(r) && looks.Add(1) == 3 {
			if err := finish(); err != nil {
				t.Errorf("the write from before the fence: %v", err)
			}
		}
		return nil
	})
	s.ApplyCRDs(dunnage.BothPhases, s.Things(e2e.Sized)).Is(plan.Stopped).Finds(plan.Error, code.FieldInUse)
}
