package sandbox

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/fileio"
	"dunnage.dev/dunnage/internal/sandbox/kubeconfig"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// Sandbox is a running control plane.
type Sandbox struct {
	ready   wire.Ready
	request wire.Request
	done    chan struct{}
	stop    func()
}

// Config returns an administrator's configuration, with no client-side rate
// limit. Each call returns a new copy.
func (s *Sandbox) Config() *rest.Config {
	return &rest.Config{
		Host:            s.ready.Host,
		BearerToken:     s.ready.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: s.ready.CA},
		QPS:             -1,
	}
}

// WriteKubeconfig writes an administrator's kubeconfig that only its owner can
// read. The file appears whole, so a script may wait for it to exist.
func (s *Sandbox) WriteKubeconfig(path string) error {
	data, err := kubeconfig.Encode(s.Config(), "default")
	if err != nil {
		return err
	}
	if err := fileio.Replace(path, data, 0o600); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// Request returns what the control plane was started with.
func (s *Sandbox) Request() wire.Request { return s.request }

// TempDir makes a private directory that is removed with the sandbox, however this process ends.
func (s *Sandbox) TempDir() (string, error) { return os.MkdirTemp(s.request.Dir, "temp-") }

// Report says what has been simulated so far. Call it before Stop.
func (s *Sandbox) Report(ctx context.Context) (report Report, err error) {
	err = s.read(ctx, wire.ReportPath, &report)
	return report, err
}

// Watches returns the watches that Pods have opened so far, also those of Pods that have gone.
func (s *Sandbox) Watches(ctx context.Context) (watches []wire.Watch, err error) {
	err = s.read(ctx, wire.WatchesPath, &watches)
	return watches, err
}

func (s *Sandbox) read(ctx context.Context, path string, into any) error {
	client, err := discovery.NewDiscoveryClientForConfig(s.Config())
	if err != nil {
		return err
	}
	data, err := client.RESTClient().Get().AbsPath(path).DoRaw(ctx)
	if err != nil {
		return fmt.Errorf("read the sandbox's report: %w", err)
	}
	return json.Unmarshal(data, into)
}

// Done is closed when the control plane has ended, for whatever reason, and
// its files are gone.
func (s *Sandbox) Done() <-chan struct{} { return s.done }

// Stop ends the control plane and its programs and removes their files. It may
// be called more than once.
func (s *Sandbox) Stop() { s.stop() }
