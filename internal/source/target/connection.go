package target

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/kube"
)

// Connection reads a cluster for the loads of several releases, which then share one discovery. It is safe for concurrent use.
type Connection struct {
	config  *rest.Config
	cluster *kube.Cluster

	// mu is locked during the requests too, so that each is made once.
	mu         sync.Mutex
	version    string
	discovered *discovered
}

// discovered is what a cluster serves. Nothing changes it once it has been read.
type discovered struct {
	apis      APIs
	resources map[schema.GroupVersionKind]metav1.APIResource
	// down has the error of each group version that did not answer.
	down map[schema.GroupVersion]error
}

// Over returns a connection that uses the clients, and so the limit on requests, of a cluster with this config.
func Over(cluster *kube.Cluster, config *rest.Config) *Connection {
	return &Connection{config: config, cluster: cluster}
}

// Config returns the cluster's config.
func (c *Connection) Config() *rest.Config { return c.config }

func (c *Connection) serverVersion(ctx context.Context) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.version == "" {
		info, err := kube.Fetch(ctx, func() (*version.Info, error) { return c.cluster.Discovery().ServerVersionWithContext(ctx) })
		if err != nil {
			return "", fmt.Errorf("read the cluster's version: %w", err)
		}
		c.version = info.GitVersion
	}
	return c.version, nil
}

func (c *Connection) discover(ctx context.Context) (*discovered, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.discovered != nil {
		return c.discovered, nil
	}
	found := &discovered{apis: APIs{}, resources: map[schema.GroupVersionKind]metav1.APIResource{}}
	_, lists, err := c.cluster.Discovery().ServerGroupsAndResourcesWithContext(ctx)
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		found.down = partial.Groups
	} else if err != nil {
		return nil, fmt.Errorf("read the cluster's APIs: %w", err)
	}
	for _, list := range lists {
		found.apis.Insert(list.GroupVersion)
		for _, r := range list.APIResources {
			found.apis.Insert(list.GroupVersion + "/" + r.Kind)
			if !strings.Contains(r.Name, "/") {
				found.resources[schema.FromAPIVersionAndKind(list.GroupVersion, r.Kind)] = r
			}
		}
	}
	c.discovered = found
	return found, nil
}
