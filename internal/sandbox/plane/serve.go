package plane

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/sandbox/backend"
	"dunnage.dev/dunnage/internal/sandbox/node"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// startTimeout only has to end a start that hangs; a loaded machine is slow.
const startTimeout = 3 * time.Minute

// serve starts everything, answers on ready, and returns only on failure.
func serve(host *node.Host, ready io.WriteCloser) error {
	group, ctx := errgroup.WithContext(context.Background())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	keys, err := writeCredentials()
	if err != nil {
		return err
	}
	answer := wire.Ready{Host: "https://" + listener.Addr().String(), CA: keys.ca.Cert, Token: keys.token}
	config := &rest.Config{
		Host: answer.Host, BearerToken: keys.ownToken, TLSClientConfig: rest.TLSClientConfig{CAData: answer.CA},
		QPS: -1, UserAgent: "kube-controller-manager", DisableCompression: true, WarningHandler: rest.NoWarnings{},
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	shared := informers.NewSharedInformerFactory(client, 0)
	kubelet, err := node.New(host, config, shared)
	if err != nil {
		return err
	}
	backends, err := backend.New(config, shared, kubelet)
	if err != nil {
		return err
	}

	etcd, err := startEtcd()
	if err != nil {
		return fmt.Errorf("etcd: %w", err)
	}
	if err := servePrivate(etcd, backends); err != nil {
		return err
	}
	var run func() error
	if host.Request.APIServer == "" {
		run, err = prepareLinked(ctx, listener, host, backends, keys.token)
	} else {
		run, err = prepareStock(ctx, listener, host, backends)
	}
	if err != nil {
		return fmt.Errorf("API server: %w", err)
	}
	group.Go(func() error { return errors.Join(errors.New("the API server ended"), run()) })

	if err := await(ctx, func() error {
		return client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	}); err != nil {
		return fmt.Errorf("API server: %w", err)
	}
	if host.Request.APIServer != "" {
		startEndpoints(ctx, client, shared)
	} else if err := createDefaults(ctx, client); err != nil {
		return fmt.Errorf("default objects: %w", err)
	}
	if err := startControllers(ctx, config, client, shared, backends); err != nil {
		return fmt.Errorf("controllers: %w", err)
	}
	if err := errors.Join(kubelet.Start(ctx), backends.Start(ctx), publish(ctx, client, host.Request.Info())); err != nil {
		return err
	}
	if err := await(ctx, func() error { return settled(ctx, client) }); err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(ready).Encode(answer), ready.Close()); err != nil {
		return err
	}
	debug.SetGCPercent(150)
	return group.Wait()
}

// prepareLinked returns a function that runs the API server that is part of this program.
func prepareLinked(
	ctx context.Context, listener net.Listener, host *node.Host, backends *backend.Backends, parentToken string,
) (func() error, error) {
	watches := &podWatches{seen: sets.New[wire.Watch]()}
	server, err := newAPIServer(ctx, listener, host.Request, backends, watches.install, givenImages{parentToken, &host.Given}.install)
	if err != nil {
		return nil, err
	}
	server.GenericAPIServer.Handler.NonGoRestfulMux.Handle(wire.WatchesPath, watches)
	server.GenericAPIServer.Handler.NonGoRestfulMux.HandleFunc(wire.ReportPath, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(backends.Report())
	})
	prepared, err := server.PrepareRun()
	return func() error { return prepared.Run(ctx) }, err
}

// await tries until try succeeds, and returns its last error if it never does.
func await(ctx context.Context, try func() error) error {
	var last error
	if err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, startTimeout, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil, nil
	}); err != nil {
		return errors.Join(context.Cause(ctx), last)
	}
	return nil
}
