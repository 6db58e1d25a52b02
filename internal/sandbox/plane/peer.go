package plane

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/sandbox/backend"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// servePeer runs an API server on the etcd and the credentials of a plane that is up.
func servePeer(request wire.Request, ready io.WriteCloser) error {
	group, ctx := errgroup.WithContext(context.Background())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	ca, err := os.ReadFile(simulatedCA)
	if err != nil {
		return err
	}
	server, err := newAPIServer(ctx, listener, request, relay{ca})
	if err != nil {
		return err
	}
	prepared, err := server.PrepareRun()
	if err != nil {
		return err
	}
	group.Go(func() error { return errors.Join(errors.New("the API server ended"), prepared.Run(ctx)) })
	client, err := kubernetes.NewForConfig(server.GenericAPIServer.LoopbackClientConfig)
	if err != nil {
		return err
	}
	if err := await(ctx, func() error { return client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error() }); err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(ready).Encode(wire.Ready{Host: "https://" + listener.Addr().String()}), ready.Close()); err != nil {
		return err
	}
	return group.Wait()
}

// relay reaches Services through the plane, which alone knows its Pods.
type relay struct{ ca []byte }

func (r relay) CA() []byte { return r.ca }

func (relay) ResolveEndpoint(namespace, name string, port int32) (*url.URL, error) {
	return &url.URL{Scheme: "https", Host: fmt.Sprintf("%s.%s.svc:%d", name, namespace, port)}, nil
}

func (relay) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	service, port, ok := strings.Cut(address, ".svc:")
	if !ok {
		return backend.Refuse(ctx, network, address)
	}
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", wire.Socket)
	if err != nil {
		return nil, err
	}
	name, namespace, _ := strings.Cut(service, ".")
	if err := connect(conn, url.Values{"name": {name}, "namespace": {namespace}, "port": {port}}); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func connect(conn net.Conn, service url.Values) error {
	if _, err := fmt.Fprintf(conn, "GET %s?%s HTTP/1.1\r\nHost: plane\r\n\r\n", servicePath, service.Encode()); err != nil {
		return err
	}
	// The buffered reader cannot swallow bytes from the Pod, because in TLS the client sends first.
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil || response.StatusCode == http.StatusOK {
		return err
	}
	return errors.New(strings.TrimPrefix(response.Status, "502 "))
}

// lagging returns a configuration whose watches deliver nothing while the peer's lag file exists.
func lagging(config *rest.Config, peer string) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return lagTransport{next, wire.LagFile(peer)} })
	return config
}

type lagTransport struct {
	next http.RoundTripper
	file string
}

func (t lagTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(r)
	if err == nil && r.URL.Query().Has("watch") {
		response.Body = lagBody{response.Body, t.file}
	}
	return response, err
}

type lagBody struct {
	io.ReadCloser
	file string
}

func (b lagBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	for b.lagging() {
		time.Sleep(20 * time.Millisecond)
	}
	return n, err
}

func (b lagBody) lagging() bool {
	_, err := os.Stat(b.file)
	return err == nil
}
