package observe

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// Object reads one object through the preferred version of its kind. It returns nil if the object or its kind does not exist.
// The error is kube.NotServed if discovery is behind, so that the object may exist in a version that it does not list yet.
func Object(ctx context.Context, c *kube.Cluster, kinds *catalog.Catalog, ref bundle.Ref) (*unstructured.Unstructured, error) {
	kind, discovered := kinds.Kinds[ref.GroupKind()]
	if !discovered {
		return nil, kinds.Down[ref.Group] // If the API group answers, nothing of the kind exists.
	}
	live, err := c.Get(ctx, kind.Resource(), ref.Namespace, ref.Name)
	return live, served.IgnoreDeletedKind(ctx, c, kind.Resource(), err)
}
