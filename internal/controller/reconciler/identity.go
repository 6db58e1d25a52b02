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

// identities gives each subject its own way to the cluster, over connections that all share.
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

// access is the cluster as one identity sees it.
type access struct {
	config  *rest.Config
	cluster *kube.Cluster
	library *dunnage.Client
}

func (i *identities) of(s Subject) (a access, err error) {
	a.config = &rest.Config{Host: i.host, Transport: i.shared, QPS: -1, UserAgent: "dunnage", WarningHandler: rest.NoWarnings{}}
	if !s.OwnIdentity {
		if s.Account == "" {
			return a, errors.New("no ServiceAccount is named")
		}
		// In the transport and not in the configuration, which the libraries that load a source copy in part.
		user := transport.ImpersonationConfig{UserName: serviceaccount.MakeUsername(s.Release.Namespace, s.Account)}
		a.config.Transport = transport.NewImpersonatingRoundTripper(user, i.shared)
	}
	if a.cluster, err = kube.New(a.config); err != nil {
		return a, err
	}
	a.library, err = dunnage.New(a.config)
	return a, err
}
