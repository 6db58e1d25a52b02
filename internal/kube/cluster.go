// Package kube reads from and writes to a Kubernetes API server. It knows nothing of releases.
//
// It has the one policy for requests: the limiter (limit.go), the back-off (backoff.go), the retries of transient errors and
// of conflicts (retry.go), the paged list (read.go), and all matching of the server's error messages (errors.go).
package kube

import (
	"context"
	"fmt"
	"net/http"

	apiextensionsv1client "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Cluster is a set of clients that share one connection and one limit of Width requests. It is safe for concurrent use.
type Cluster struct {
	Dynamic   dynamic.Interface
	Metadata  metadata.Interface
	Core      kubernetes.Interface
	CRDs      apiextensionsv1client.CustomResourceDefinitionInterface
	discovery *discovery.DiscoveryClient
	// rest is the client behind Dynamic, for the answers that this package decodes itself.
	rest    rest.Interface
	schemas *parsedSchemas
}

// New returns clients that limit how many requests are in flight, and not how many are sent each second:
// the server's priority and fairness knows better what rate it can take.
func New(config *rest.Config) (*Cluster, error) {
	config = GuardConnections(config)
	config.QPS, config.RateLimiter = -1, nil
	config.WarningHandlerWithContext = warningRouter{}
	slots := make(chan struct{}, Width)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		// The limiter comes first, so that the guard is asked after the wait for a slot.
		return limitTransport{next: guardTransport{quotaTransport{next}}, slots: slots}
	})
	if config.UserAgent == "" {
		config.UserAgent = "dunnage"
	}
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("set up the connection: %w", err)
	}
	transport = &http.Client{Transport: loginTransport{transport.Transport}, Timeout: transport.Timeout}
	c := &Cluster{schemas: &parsedSchemas{documents: map[schema.GroupVersion]parsedDocument{}}}
	c.rest, err = rest.UnversionedRESTClientForConfigAndClient(dynamic.ConfigFor(config), transport)
	if err != nil {
		return nil, err
	}
	c.Dynamic = dynamic.New(c.rest)
	c.Metadata, err = metadata.NewForConfigAndClient(config, transport)
	if err != nil {
		return nil, err
	}
	core, err := kubernetes.NewForConfigAndClient(config, transport)
	if err != nil {
		return nil, err
	}
	extensions, err := apiextensionsv1client.NewForConfigAndClient(config, transport)
	if err != nil {
		return nil, err
	}
	c.Core, c.discovery, c.CRDs = core, core.DiscoveryClient, extensions.CustomResourceDefinitions()
	return c, nil
}

type warningKey struct{}

// WithWarnings returns a context whose requests pass the server's warnings to
// receive. Other requests' warnings are dropped.
func WithWarnings(ctx context.Context, receive func(string)) context.Context {
	return context.WithValue(ctx, warningKey{}, receive)
}

type warningRouter struct{}

func (warningRouter) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if receive, ok := ctx.Value(warningKey{}).(func(string)); ok {
		receive(text)
	}
}
