package plane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/pkg/controller/endpoint"

	"dunnage.dev/dunnage/internal/sandbox/backend"
	"dunnage.dev/dunnage/internal/sandbox/node"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

const (
	egressFile = "egress.yaml"
	tunnel     = `{proxyProtocol: HTTPConnect, transport: {uds: {udsName: ` + wire.Socket + `}}}`
	// egress leads every call out of the API server to the plane, which dials only its own Pods.
	egress = `
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- {name: cluster, connection: ` + tunnel + `}
- {name: controlplane, connection: ` + tunnel + `}
`
)

// prepareStock returns a function that runs a kube-apiserver program on the listener's port.
func prepareStock(_ context.Context, listener net.Listener, host *node.Host, _ *backend.Backends) (func() error, error) {
	argv := append([]string{
		host.Request.APIServer,
		fmt.Sprintf("--secure-port=%d", listener.Addr().(*net.TCPAddr).Port),
		"--egress-selector-config-file=" + egressFile,
		"--enable-aggregator-routing", // It then asks for a Pod's address, not for a Service's.
	}, apiServerFlags("")...)
	return func() error { return host.Serve(argv) }, errors.Join(listener.Close(), os.WriteFile(egressFile, []byte(egress), 0o600))
}

// startEndpoints fills in Endpoints, by which API servers before 1.34 find a Service's Pods.
func startEndpoints(ctx context.Context, client kubernetes.Interface, shared informers.SharedInformerFactory) {
	core := shared.Core().V1()
	go endpoint.NewEndpointController(ctx, core.Pods(), core.Services(), core.Endpoints(), client, 0).Run(ctx, workers)
}
