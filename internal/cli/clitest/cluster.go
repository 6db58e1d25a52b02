package clitest

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/rogpeppe/go-internal/testscript"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/jsonpath"

	"dunnage.dev/dunnage/internal/sandbox/kubeconfig"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

// front stands between one script and the shared sandbox, and sees what the script writes.
type front struct {
	next    http.Handler
	stalled chan struct{}
	close   func()

	mu      sync.Mutex
	writes  []string
	stallOn string
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(r.URL.Path, "reviews") {
		f.mu.Lock()
		f.writes = append(f.writes, r.Method+" "+r.URL.Path)
		held := f.stallOn != "" && strings.Contains(r.URL.Path, f.stallOn)
		if held {
			f.stallOn = ""
		}
		f.mu.Unlock()
		if held {
			f.stalled <- struct{}{}
			<-r.Context().Done()
			return
		}
	}
	f.next.ServeHTTP(w, r)
}

func connect(ts *testscript.TestScript, _ []string) {
	s := sceneOf(ts)
	config := sandboxtest.Config(s.t)
	target, err := url.Parse(config.Host)
	ts.Check(err)
	quiet := log.New(io.Discard, "", 0)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = quiet
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(config))
	ts.Check(err)
	s.front = &front{next: proxy, stalled: make(chan struct{}, 1)}
	server := httptest.NewUnstartedServer(s.front)
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	s.front.close = func() {
		server.CloseClientConnections()
		server.Close()
	}
	ts.Defer(s.front.close)

	config.Host = server.URL
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	data, err := kubeconfig.Encode(config, "default")
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs("kubeconfig"), data, 0o600))
	ts.Setenv("KUBECONFIG", ts.MkAbs("kubeconfig"))
	ts.Setenv("SERVER", server.URL)
}

func printWrites(ts *testscript.TestScript, _ []string) {
	f := sceneOf(ts).front
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := io.WriteString(ts.Stdout(), strings.Join(f.writes, "\n"))
	ts.Check(err)
	f.writes = nil
}

func stall(ts *testscript.TestScript, args []string) {
	f := sceneOf(ts).front
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stallOn = args[0]
}

func awaitStall(ts *testscript.TestScript, _ []string) {
	s := sceneOf(ts)
	sandboxtest.Eventually(s.t, func() error {
		select {
		case <-s.front.stalled:
			return nil
		default:
			return fmt.Errorf("%s: no write was held up", ts.Name())
		}
	})
}

func kubeCommand(ts *testscript.TestScript, args []string) {
	t := sceneOf(ts).t
	client := sandboxtest.NewClient(t, sandboxtest.Config(t))
	if args[0] == "apply" {
		client.Apply(fixture.Objects(ts.ReadFile(args[1]))...)
		return
	}
	if len(args) < 4 {
		ts.Fatalf("want APIVERSION KIND [NAMESPACE/]NAME")
	}
	namespace, name, ok := strings.Cut(args[3], "/")
	if !ok {
		namespace, name = "", namespace
	}
	object := sandboxtest.Ref(args[1], args[2], namespace, name)
	switch {
	case args[0] == "has" && len(args) == 6:
		client.Await(object, args[4], args[5])
	case args[0] == "delete":
		client.Delete(object)
	case args[0] == "absent":
		if _, err := client.Get(object); !apierrors.IsNotFound(err) {
			ts.Fatalf("want it not found, got %v", err)
		}
	default:
		ts.Fatalf("unknown use of kube")
	}
}

func checkJSON(ts *testscript.TestScript, args []string) {
	var document any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &document))
	path := jsonpath.New("").AllowMissingKeys(true)
	ts.Check(path.Parse(args[1]))
	var got strings.Builder
	ts.Check(path.Execute(&got, document))
	if got.String() != args[2] {
		ts.Fatalf("%s is %q, want %q", args[1], &got, args[2])
	}
}
