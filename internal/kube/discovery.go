package kube

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"dunnage.dev/dunnage/internal/object/catalog"
)

// Catalog reads which kinds the server has. A group that is down is noted in
// the catalog, and is no error.
func (c *Cluster) Catalog(ctx context.Context) (*catalog.Catalog, error) {
	return Fetch(ctx, func() (*catalog.Catalog, error) { return c.catalog(ctx) })
}

func (c *Cluster) catalog(ctx context.Context) (*catalog.Catalog, error) {
	if kinds, ok := c.aggregatedCatalog(ctx); ok {
		return kinds, nil
	}
	groups, resources, err := c.discovery.ServerGroupsAndResourcesWithContext(ctx)
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, err
	}
	kinds := catalog.New(groups, resources, failed)
	// Only a server without aggregated discovery, which came with 1.30, can be too old. A proxy may hide /version, so errors are ignored.
	if info, err := c.discovery.ServerVersionWithContext(ctx); err == nil {
		kinds.Version = info.GitVersion
	}
	return kinds, nil
}

// Resources returns the resources of one version of a group, or none if the server does not serve that version.
func (c *Cluster) Resources(ctx context.Context, gv schema.GroupVersion) ([]metav1.APIResource, error) {
	list, err := Fetch(ctx, func() (*metav1.APIResourceList, error) {
		return c.discovery.ServerResourcesForGroupVersionWithContext(ctx, gv.String())
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return list.APIResources, nil
}

// Discovery returns the client for the server's version and its lists of resources.
func (c *Cluster) Discovery() *discovery.DiscoveryClient { return c.discovery }
