package observe

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Object reads one object through the preferred version of its kind. It returns nil if the object or its kind does not exist.
// The error is kube.NotServed if discovery is behind, so that the object may exist in a version that it does not list yet.
func Object(ctx context.Context, c *kube.Cluster, kinds *catalog.Catalog, ref bundle.Ref) (*unstructured.Unstructured, error) {
	kind, served := kinds.Kinds[ref.GroupKind()]
	if !served {
		return nil, kinds.Down[ref.Group] // If the API group answers, nothing of the kind exists.
	}
	live, err := c.Get(ctx, kind.Resource(), ref.Namespace, ref.Name)
	return live, ignoreDeletedKind(ctx, c, kind, err)
}

// ignoreDeletedKind returns nil if a read has failed because the kind's CRD has just been deleted, and with it all its custom resources.
// The API server gives the same 404 when only the version is no longer served. The objects then still exist, so that stays an error.
func ignoreDeletedKind(ctx context.Context, c *kube.Cluster, kind catalog.Kind, readErr error) error {
	if !kube.NotServed(readErr) || meta.BuiltIn(kind.Group) {
		return readErr
	}
	if _, err := c.CRD(ctx, kind.CRDName()); apierrors.IsNotFound(err) {
		return nil
	}
	return readErr
}
