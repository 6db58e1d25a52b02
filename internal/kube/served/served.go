// Package served reaches objects whose kind may change during a run.
//
// The API server answers 404 for a version that it no longer serves, although the objects are still there. A run that took
// that for a deletion would skip a backup, or stop a controller that has yet to clean up. So an object counts as gone only
// if the server says so of the object itself, or if its whole kind has gone.
package served

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Get returns an object, or nil if it or its kind has gone. If the resource's version is not served any more, the object is
// read through one that is. The error says "not served" if the CRD offers no other version, or if the server lags behind it.
func Get(
	ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource, namespace, name string,
) (*unstructured.Unstructured, error) {
	object, err := c.Get(ctx, resource, namespace, name)
	if !kube.NotServed(err) {
		return object, err
	}
	crd, crdErr := crdOf(ctx, c, resource)
	switch {
	case isGone(crd, crdErr):
		return nil, nil
	case kube.Transient(crdErr):
		return nil, crdErr
	case crdErr != nil:
		return nil, err // A user who may not read the CRD cannot tell what has become of the kind.
	}
	if other := inServedVersion(crd, resource); other != resource {
		return c.Get(ctx, other, namespace, name)
	}
	return nil, err
}

// Resource returns a resource in a version that its CRD serves now. It keeps the given version if that is served, or if none is.
func Resource(ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource) (schema.GroupVersionResource, error) {
	crd, err := crdOf(ctx, c, resource)
	if err != nil {
		return resource, err
	}
	return inServedVersion(crd, resource), nil
}

// IgnoreGone returns nil if the error of a request means that the object, its namespace or its whole kind has gone.
func IgnoreGone(ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource, err error) error {
	gone := apierrors.IsNotFound(err)
	if kube.NotServed(err) {
		gone = isGone(crdOf(ctx, c, resource))
	}
	if gone {
		return nil
	}
	return err
}

func crdOf(ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource) (*meta.CRD, error) {
	return c.CRD(ctx, resource.GroupResource().String())
}

// isGone reports whether the read of a CRD shows that it has been deleted, and its custom resources with it.
// The kind of an aggregated API has no CRD, and so counts as gone once its APIService is.
func isGone(crd *meta.CRD, readErr error) bool {
	if readErr != nil {
		return apierrors.IsNotFound(readErr)
	}
	return crd.DeletionTimestamp != nil
}

func inServedVersion(crd *meta.CRD, resource schema.GroupVersionResource) schema.GroupVersionResource {
	if kind := catalog.OfCRD(crd); !kind.Serves(resource.Version) && len(kind.Versions) > 0 {
		resource.Version = kind.Versions[0]
	}
	return resource
}
