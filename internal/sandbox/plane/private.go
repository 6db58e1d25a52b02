package plane

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"

	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"dunnage.dev/dunnage/internal/sandbox/wire"
)

const (
	servicePath = "/service"
	simulatedCA = "simulation.crt"
)

// servePrivate serves wire.Socket.
func servePrivate(etcd mvcc.KV, backends outside) error {
	if err := os.WriteFile(simulatedCA, backends.CA(), 0o600); err != nil {
		return err
	}
	listener, err := net.Listen("unix", wire.Socket)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc(wire.StoredPath, func(w http.ResponseWriter, r *http.Request) { serveStored(w, r, etcd) })
	mux.HandleFunc(servicePath, func(w http.ResponseWriter, r *http.Request) {
		pod, err := dialService(r, backends)
		splice(w, pod, err)
	})
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodConnect {
				mux.ServeHTTP(w, r)
				return
			}
			pod, err := backends.Dial(r.Context(), "tcp", r.Host)
			splice(w, pod, err)
		}))
	}()
	return nil
}

func serveStored(w http.ResponseWriter, r *http.Request, etcd mvcc.KV) {
	all, err := etcd.Range(r.Context(), []byte("/registry/"), []byte("/registry0"), mvcc.RangeOptions{})
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	part, values := []byte(r.FormValue("part")), map[string][]byte{}
	for _, pair := range all.KVs {
		if bytes.Contains(pair.Key, part) {
			values[string(pair.Key)] = pair.Value
		}
	}
	_ = json.NewEncoder(w).Encode(values)
}

func dialService(r *http.Request, backends outside) (net.Conn, error) {
	port, err := strconv.ParseInt(r.FormValue("port"), 10, 32)
	if err != nil {
		return nil, err
	}
	endpoint, err := backends.ResolveEndpoint(r.FormValue("namespace"), r.FormValue("name"), int32(port))
	if err != nil {
		return nil, err
	}
	return backends.Dial(r.Context(), "tcp", endpoint.Host)
}

// splice joins a request's connection to a Pod's, until either ends. If the Pod could
// not be dialled, the error goes into the status line, which is all that a stock API server reads.
func splice(w http.ResponseWriter, pod net.Conn, failure error) {
	if failure == nil {
		defer func() { _ = pod.Close() }()
	}
	peer, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = peer.Close() }()
	if failure != nil {
		_, _ = fmt.Fprintf(peer, "HTTP/1.1 502 %s\r\n\r\n", failure)
		return
	}
	_, _ = io.WriteString(peer, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(pod, peer)
		_ = pod.Close()
	}()
	_, _ = io.Copy(peer, pod)
}
