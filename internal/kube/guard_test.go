package kube_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/kube"
)

var errRefusedByGuard = errors.New("refused by the guard")

// switchGuard refuses once it is off. It closes lost only if a test does, like a run whose renewal has yet to be scheduled.
type switchGuard struct {
	off  atomic.Bool
	lost chan struct{}
}

func (g *switchGuard) Check() error {
	if g.off.Load() {
		return errRefusedByGuard
	}
	return nil
}

func (g *switchGuard) Ended() <-chan struct{} { return g.lost }

func (g *switchGuard) Await(context.Context) (kube.Period, error) { return g, g.Check() }

// serveWrites starts a server that calls onWrite for each write that arrives whole.
func serveWrites(t *testing.T, http2 bool, onWrite func(*http.Request)) (*httptest.Server, *kube.Cluster) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err == nil && r.Method != http.MethodGet {
			onWrite(r)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"ConfigMap"}`)
	}))
	server.EnableHTTP2 = http2
	server.StartTLS()
	t.Cleanup(server.Close)
	c, err := kube.New(&rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}})
	if err != nil {
		t.Fatal(err)
	}
	return server, c
}

func deleteOne(ctx context.Context, c *kube.Cluster) error {
	return c.Core.CoreV1().ConfigMaps("a").Delete(ctx, "b", metav1.DeleteOptions{})
}

func TestAWriteThatIsAlreadyQueuedIsNotSent(t *testing.T) {
	for name, http2 := range map[string]bool{"HTTP/1.1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			var arrived atomic.Int64
			server, c := serveWrites(t, http2, func(*http.Request) { arrived.Add(1) })
			guard := &switchGuard{}
			ctx := context.WithoutCancel(kube.WithGuard(t.Context(), guard))
			if err := deleteOne(ctx, c); err != nil {
				t.Fatal(err)
			}

			// The lock is lost when the HTTP client has taken the request, and has begun to encode it.
			late := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaderField: func(string, []string) { guard.off.Store(true) }})
			for _, ctx := range []context.Context{late, ctx} {
				if err := deleteOne(ctx, c); !errors.Is(err, errRefusedByGuard) || kube.Transient(err) {
					t.Errorf("got %v", err)
				}
			}

			// Reads go on, and so do the writes of others who share the client.
			err := kube.Retry(ctx, func() error {
				_, err := c.Core.CoreV1().ConfigMaps("a").Get(ctx, "b", metav1.GetOptions{})
				return errors.Join(err, deleteOne(kube.WithGuard(ctx, nil), c))
			})
			server.Close()
			if err != nil || arrived.Load() != 2 {
				t.Errorf("%d writes arrived, and 2 should have: %v", arrived.Load(), err)
			}
		})
	}
}

func TestAWriteThatWaitsInTheServerIsWithdrawn(t *testing.T) {
	guard := &switchGuard{lost: make(chan struct{})}
	withdrawn := make(chan struct{})
	_, c := serveWrites(t, true, func(r *http.Request) {
		guard.off.Store(true)
		close(guard.lost)
		<-r.Context().Done()
		close(withdrawn)
	})
	if err := deleteOne(kube.WithGuard(t.Context(), guard), c); !errors.Is(err, errRefusedByGuard) {
		t.Errorf("got %v", err)
	}
	<-withdrawn
}
