// Package served reaches objects whose kind may change during a run.
//
// The API server answers 404 for a version that it no longer serves, although the objects are still there. A run that took
// that for a deletion would skip a backup, or stop a controller that has yet to clean up. So an object counts as gone only
// if the server says so of the object itself, or if its whole kind has gone.
package served

import (
	"context"
	"fmt"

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
	crd, crdErr := CRD(ctx, c, resource)
	switch {
	case kube.Transient(crdErr):
		return nil, crdErr
	case crdErr != nil:
		return nil, err
	case crd == nil:
		return nil, nil
	}
	if other := inServedVersion(crd, resource); other != resource {
		return c.Get(ctx, other, namespace, name)
	}
	if crd.DeletionTimestamp != nil {
		return nil, nil // The server is deleting the object, and offers no version in which to follow that.
	}
	return nil, err
}

// CRD tells what has become of a kind that is not served. It returns the kind's CRD, or nil if the kind has gone with all its
// objects. The kind of an aggregated API has no CRD, and so has gone once its APIService has.
// With an error nothing is known, as for a user who may not read CRDs.
func CRD(ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource) (*meta.CRD, error) {
	if meta.BuiltIn(resource.Group) {
		return nil, fmt.Errorf("%s is built in, and its objects may exist in another version", resource.GroupResource())
	}
	crd, err := c.CRD(ctx, resource.GroupResource().String())
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return crd, err
}

// Resource returns a resource in a version that its CRD serves now. It keeps the given version if that is served, or if none is.
func Resource(ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource) (schema.GroupVersionResource, error) {
	crd, err := c.CRD(ctx, resource.GroupResource().String())
	if err != nil {
		return resource, err
	}
	return inServedVersion(crd, resource), nil
}

// IgnoreGone returns nil if the error of a request means that the object, its namespace or its whole kind has gone.
// The objects of a terminating CRD count as gone, since the server deletes them whatever becomes of the request.
func IgnoreGone(ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource, err error) error {
	gone := apierrors.IsNotFound(err)
	if kube.NotServed(err) {
		crd, crdErr := CRD(ctx, c, resource)
		deleted := crd == nil || crd.DeletionTimestamp != nil
		gone = crdErr == nil && deleted
	}
	if gone {
		return nil
	}
	return err
}

// IgnoreDeletedKind returns nil if a read has failed because its whole kind has gone. It is for the reads that a plan rests on.
// Unlike IgnoreGone, it keeps the error while the CRD is terminating: the objects may still wait for their controller.
func IgnoreDeletedKind(ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource, err error) error {
	if !kube.NotServed(err) {
		return err
	}
	if crd, crdErr := CRD(ctx, c, resource); crdErr == nil && crd == nil {
		return nil
	}
	return err
}

func inServedVersion(crd *meta.CRD, resource schema.GroupVersionResource) schema.GroupVersionResource {
	if kind := catalog.OfCRD(crd); !kind.Serves(resource.Version) && len(kind.Versions) > 0 {
		resource.Version = kind.Versions[0]
	}
	return resource
}
