package sandboxtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// Peer is one more API server on a sandbox's etcd, in a process of its own. It
// takes the same credentials and reaches the same Pods. No controller uses it.
type Peer struct{ process, first *sandbox.Sandbox }

// StartPeer starts a peer, which ends with the sandbox at the latest. To
// restart one, stop it and start another of its name; that gets a new port.
func StartPeer(ctx context.Context, s *sandbox.Sandbox, name string) (*Peer, error) {
	request := wire.Request{Dir: s.Request().Dir, KubeVersion: s.Request().KubeVersion, Peer: name}
	process, err := sandbox.Launch(ctx, request, nil, func() {})
	if err != nil {
		return nil, fmt.Errorf("start the API server %s: %w", name, err)
	}
	go func() {
		select {
		case <-s.Done():
			process.Stop()
		case <-process.Done():
		}
	}()
	return &Peer{process: process, first: s}, nil
}

// Config returns an administrator's configuration for this server.
func (p *Peer) Config() *rest.Config {
	config := p.first.Config()
	config.Host = p.process.Config().Host
	return config
}

// Stop ends the server as a crash would: no request is finished, and its Lease stays.
func (p *Peer) Stop() { p.process.Stop() }

// Lag keeps the server from learning of changes to CRDs, until CatchUp.
func (p *Peer) Lag() error { return os.WriteFile(p.lagFile(), nil, 0o600) }

// CatchUp lets the changes that Lag has held back reach the server.
func (p *Peer) CatchUp() error {
	if err := os.Remove(p.lagFile()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (p *Peer) lagFile() string {
	return filepath.Join(p.process.Request().Dir, wire.LagFile(p.process.Request().Peer))
}

// Stored returns the values in etcd whose keys contain part, by key.
func Stored(ctx context.Context, s *sandbox.Sandbox, part string) (map[string][]byte, error) {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", filepath.Join(s.Request().Dir, wire.Socket))
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://plane"+wire.StoredPath+"?part="+url.QueryEscape(part), nil)
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("read etcd: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("read etcd: %s", response.Status)
	}
	var values map[string][]byte
	err = json.NewDecoder(response.Body).Decode(&values)
	return values, err
}
