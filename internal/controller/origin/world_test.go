package origin_test

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/source/guard"
	"dunnage.dev/dunnage/internal/source/remotetest"
)

// ordinary is the address of every name in the world but metadata.example.com and near.example.com.
// Private is another address of the same servers.
const ordinary, private = "192.0.2.1", "10.0.2.1"

// world stands for the network. Its dialer connects to the test's own servers on
// loopback and to nothing else, whatever address it is given.
type world struct {
	*http.ServeMux
	t      *testing.T
	loader *origin.Loader
	ca     []byte
	// ports maps those of the ordinary address to listeners.
	ports map[string]string

	mu       sync.Mutex
	requests []string // "METHOD host/path authorization"
}

func newWorld(t *testing.T, allow ...string) *world {
	w := &world{ServeMux: http.NewServeMux(), t: t}
	handler := http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		w.requests = append(w.requests, strings.TrimSpace(fmt.Sprintf("%s %s%s %s %s", r.Method, r.Host, r.URL.Path, r.Header.Get("Authorization"), r.Referer())))
		w.mu.Unlock()
		w.ServeHTTP(response, r)
	})
	plain, secure := httptest.NewServer(handler), httptest.NewUnstartedServer(handler)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)
	w.ca = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	w.ports = map[string]string{"80": plain.Listener.Addr().String(), "443": secure.Listener.Addr().String(), "8443": secure.Listener.Addr().String()}
	w.ports["5000"] = w.ports["80"]
	w.configure(origin.Options{Allow: allow})
	return w
}

func (w *world) configure(options origin.Options) {
	options.Network = guard.Network{Resolve: resolve, Dial: w.dial}
	var err error
	w.loader, err = origin.New(options)
	must(w.t, err)
}

func resolve(_ context.Context, _, host string) ([]netip.Addr, error) {
	if host == "metadata.example.com" {
		return []netip.Addr{netip.MustParseAddr("169.254.0.1")}, nil
	}
	if host == "near.example.com" {
		return []netip.Addr{netip.IPv6Loopback()}, nil
	}
	return []netip.Addr{netip.MustParseAddr(ordinary)}, nil
}

func (w *world) dial(ctx context.Context, network, address string) (net.Conn, error) {
	port, ok := strings.CutPrefix(strings.Replace(address, private, ordinary, 1), ordinary+":")
	if !ok || w.ports[port] == "" {
		w.t.Errorf("the guard let %s through", address)
		return nil, net.ErrClosed
	}
	return new(net.Dialer).DialContext(ctx, network, w.ports[port])
}

// seen returns the requests since the last call.
func (w *world) seen() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	all := strings.Join(w.requests, "\n")
	w.requests = nil
	return all
}

func (w *world) file(pattern, content string) {
	w.HandleFunc(pattern, func(response http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(response, content) })
}

// registry serves one at host, and returns another address of it for pushing.
func (w *world) registry(host string, wrap func(http.Handler) http.Handler) string {
	registry := remotetest.Registry()
	w.Handle(host+"/", wrap(registry))
	direct := httptest.NewServer(registry)
	w.t.Cleanup(direct.Close)
	return direct.Listener.Addr().String()
}

func open(next http.Handler) http.Handler { return next }

// at returns a source that trusts the world's certificate, with further keys and values of its Secret.
func (w *world) at(location string, secret ...string) origin.Source {
	s := origin.Source{Location: location, Secret: map[string][]byte{"ca.crt": w.ca}}
	for pair := range slices.Chunk(secret, 2) {
		s.Secret[pair[0]] = []byte(pair[1])
	}
	return s
}

// packed returns a source with the files of a txtar archive.
func (w *world) packed(files string) origin.Source {
	s := w.at("")
	s.ConfigMaps = []origin.ConfigMap{{Name: "files", BinaryData: map[string][]byte{"all.tgz": remotetest.Archive(w.t, files)}}}
	return s
}

// load returns the names of the objects or, if there is no bundle, "refused: " and all that was said.
func (w *world) load(sources ...origin.Source) string {
	result, err := w.loader.Load(w.t.Context(), origin.Request{Sources: sources})
	if result.Bundle == nil {
		said := fmt.Sprint("refused: ", err)
		for _, f := range result.Findings {
			said += fmt.Sprintf("\n[%s] %s: %s %v", f.Code, f.Origin, f.Summary, f.Details)
		}
		return said
	}
	var names []string
	for _, o := range result.Bundle.Objects {
		names = append(names, o.GetName())
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

const chartFile = "apiVersion: v2\nname: app\nversion: 1.0.0\n"

// chart makes one ConfigMap, named by the value "name". Further lines go in its Chart.yaml, or begin other files.
func chart(more string) string {
	return "-- values.yaml --\nname: default\n-- templates/a.yaml --\n" + configMap("{{ .Values.name }}") + "-- Chart.yaml --\n" + chartFile + more + "\n"
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func refused(t *testing.T, got, want string) {
	t.Helper()
	if !strings.HasPrefix(got, "refused: ") || !strings.Contains(got, want) {
		t.Errorf("want a refusal with %q, got %s", want, got)
	}
}
