package dunnage

import (
	"context"

	"dunnage.dev/dunnage/internal/command/apis"
	"dunnage.dev/dunnage/plan"
)

// APIs returns the kinds that a release provides, controls or has custom resources of,
// by group and kind, installed or not. It finds those that the release's
// controllers register at run time, whether the bundle declares them or not.
func (c *Client) APIs(ctx context.Context, release plan.Release) ([]plan.API, error) {
	return apis.OfRelease(ctx, c.cluster, release)
}

// ClusterAPIs is APIs for every kind that the cluster serves and Kubernetes
// does not ship, and for those that a release declares and the cluster lacks.
func (c *Client) ClusterAPIs(ctx context.Context) ([]plan.API, error) {
	return apis.OfCluster(ctx, c.cluster)
}
