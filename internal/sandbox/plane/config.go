package plane

import (
	"context"
	"net"

	extensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/admission"
	webhookinit "k8s.io/apiserver/pkg/admission/plugin/webhook/initializer"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/apiserver/pkg/util/proxy"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	aggregatorscheme "k8s.io/kube-aggregator/pkg/apiserver/scheme"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/capabilities"
	"k8s.io/kubernetes/pkg/controlplane"
	"k8s.io/kubernetes/pkg/controlplane/apiserver"
	"k8s.io/kubernetes/pkg/controlplane/reconcilers"
	"k8s.io/kubernetes/pkg/generated/openapi"
	kubeadmission "k8s.io/kubernetes/pkg/kubeapiserver/admission"

	"dunnage.dev/dunnage/internal/sandbox/backend"
)

// outside answers every outgoing call of an API server.
type outside interface {
	webhook.ServiceResolver
	Dial(ctx context.Context, network, address string) (net.Conn, error)
	CA() []byte
}

// newConfig is app.NewConfig with every way out of the API server led through
// backends: webhooks, the aggregator, the kubelet client and the proxy
// subresources. app.NewConfig has no place to put a dialer.
func newConfig(opts options.CompletedOptions, peer string, backends outside) (*app.Config, error) {
	name, err := cache.NewInformerName("kube-apiserver")
	if err != nil {
		return nil, err
	}
	generic, informers, storage, err := apiserver.BuildGenericConfig(opts.CompletedOptions,
		[]*runtime.Scheme{legacyscheme.Scheme, extensions.Scheme, aggregatorscheme.Scheme},
		controlplane.DefaultAPIResourceConfigSource(), openapi.GetOpenAPIDefinitions, name)
	if err != nil {
		return nil, err
	}
	if peer != "" {
		generic.APIServerID += "-" + peer // The ID names the server's Lease, and would be the same for all servers on one host.
	}
	generic.EffectiveVersion = releasedVersion{generic.EffectiveVersion}
	generic.DisabledPostStartHooks.Insert(slowHooks()...)
	generic.EgressSelector = egressselector.NewEgressSelectorWithMap(map[egressselector.EgressType]utilnet.DialFunc{
		egressselector.Cluster:      backends.Dial,
		egressselector.ControlPlane: backend.Refuse,
	})
	capabilities.Setup(opts.AllowPrivileged, opts.MaxConnectionBytesPerSec)

	slices, err := proxy.NewEndpointSliceIndexerGetter(informers.Discovery().V1().EndpointSlices())
	if err != nil {
		return nil, err
	}
	initializers, err := (&kubeadmission.Config{}).New()
	if err != nil {
		return nil, err
	}
	clients := webhookClients(backends)
	initializers = append(initializers, admission.PluginInitializer(webhookinit.NewPluginInitializer(clients, backends)))
	plane, initializers, err := apiserver.CreateConfig(opts.CompletedOptions, generic, informers, slices, storage, backends, initializers)
	if err != nil {
		return nil, err
	}
	plane.ProxyTransport.DialContext = backends.Dial
	kubelet := opts.KubeletConfig
	kubelet.Lookup = generic.EgressSelector.Lookup

	config := &app.Config{Options: opts, KubeAPIs: &controlplane.Config{
		ControlPlane: *plane,
		Extra: controlplane.Extra{
			KubeletClientConfig:    kubelet,
			ServiceIPRange:         opts.PrimaryServiceClusterIPRange,
			APIServerServiceIP:     opts.APIServerServiceIP,
			APIServerServicePort:   443,
			ServiceNodePortRange:   opts.ServiceNodePortRange,
			EndpointReconcilerType: reconcilers.Type(opts.EndpointReconcilerType),
			MasterCount:            opts.MasterCount,
		},
	}}
	config.ApiExtensions, err = apiserver.CreateAPIExtensionsConfig(
		*generic, informers, initializers, opts.CompletedOptions, opts.MasterCount, backends, clients)
	if err != nil {
		return nil, err
	}
	if peer != "" {
		crds := config.ApiExtensions.GenericConfig
		crds.LoopbackClientConfig = lagging(crds.LoopbackClientConfig, peer)
	}
	config.Aggregator, err = apiserver.CreateAggregatorConfig(
		*generic, opts.CompletedOptions, informers, backends, plane.ProxyTransport, plane.PeerProxy, initializers)
	return config, err
}

// webhookClients replaces the stock resolver, which dials one URL,
// kubernetes.default.svc, past the egress selector. The simulation's CA is
// trusted beside a webhook's own caBundle, so a valid one need not be replaced.
func webhookClients(backends outside) webhook.AuthenticationInfoResolverWrapper {
	return func(webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
		return &webhook.AuthenticationInfoResolverDelegator{
			ClientConfigForFunc: func(string) (*rest.Config, error) {
				return &rest.Config{Dial: backend.Refuse}, nil
			},
			ClientConfigForServiceFunc: func(string, string, int) (*rest.Config, error) {
				return &rest.Config{Dial: backends.Dial, TLSClientConfig: rest.TLSClientConfig{CAData: backends.CA()}}, nil
			},
		}
	}
}
