package reconciler

import (
	"errors"
	"net/http"

	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/kube"
)

// identities makes clients for each release's identity. All of them share one pool of connections.
type identities struct {
	host   string
	shared http.RoundTripper
}

func newIdentities(config *rest.Config) (*identities, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	shared, err := rest.TransportFor(kube.GuardConnections(config))
	return &identities{server.String(), shared}, err
}

// clients reach the cluster as one identity.
type clients struct {
	config  *rest.Config
	cluster *kube.Cluster
	library *dunnage.Client
}

func (i *identities) clientsFor(spec Spec) (clients, error) {
	config := &rest.Config{Host: i.host, Transport: i.shared, QPS: -1, UserAgent: "dunnage", WarningHandler: rest.NoWarnings{}}
	if !spec.AsController {
		if spec.ServiceAccount == "" {
			return clients{}, errors.New("no ServiceAccount is named")
		}
		// Impersonation is set in the transport, because the libraries that load a source copy only some fields of a rest.Config.
		user := transport.ImpersonationConfig{UserName: serviceaccount.MakeUsername(spec.Release.Namespace, spec.ServiceAccount)}
		config.Transport = transport.NewImpersonatingRoundTripper(user, i.shared)
	}
	cluster, err := kube.New(config)
	if err != nil {
		return clients{}, err
	}
	library, err := dunnage.New(config)
	return clients{config: config, cluster: cluster, library: library}, err
}
