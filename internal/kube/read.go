package kube

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// PageSize is how many objects one list request asks for.
const PageSize = 500

// Selection is a set of objects of one resource.
type Selection struct {
	Resource  schema.GroupVersionResource
	Namespace string // Empty means all.
	Labels    string
	Fields    string
}

// Get returns an object, or nil if the server says that there is none. If the resource is not served in this
// version, the object may well exist in another: the error is then NotServed, and apierrors.IsNotFound is false for it.
func (c *Cluster) Get(
	ctx context.Context, resource schema.GroupVersionResource, namespace, name string,
) (*unstructured.Unstructured, error) {
	object, err := Fetch(ctx, func() (*unstructured.Unstructured, error) {
		return c.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	})
	switch {
	case NotServed(err):
		return nil, notServedError{resource}
	case apierrors.IsNotFound(err):
		return nil, nil
	}
	return object, err
}

// Each calls fn for every object of a resource, a page at a time.
func (c *Cluster) Each(
	ctx context.Context, resource schema.GroupVersionResource, namespace string, fn func(*unstructured.Unstructured) error,
) error {
	return c.List(ctx, Selection{Resource: resource, Namespace: namespace}, fn)
}

// List calls fn for every selected object, a page at a time. fn may make requests of its own.
func (c *Cluster) List(ctx context.Context, s Selection, fn func(*unstructured.Unstructured) error) error {
	return Pages(ctx, s, func(options metav1.ListOptions) ([]unstructured.Unstructured, string, error) {
		page, err := c.Dynamic.Resource(s.Resource).Namespace(s.Namespace).List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return page.Items, page.GetContinue(), nil
	}, eachItem(fn))
}

// ListMetadata is List for the objects' metadata alone.
func (c *Cluster) ListMetadata(ctx context.Context, s Selection, fn func(*metav1.PartialObjectMetadata) error) error {
	return Pages(ctx, s, func(options metav1.ListOptions) ([]metav1.PartialObjectMetadata, string, error) {
		page, err := c.Metadata.Resource(s.Resource).Namespace(s.Namespace).List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return page.Items, page.Continue, nil
	}, eachItem(fn))
}

func eachItem[T any](fn func(*T) error) func([]T) error {
	return func(items []T) error {
		for i := range items {
			if err := fn(&items[i]); err != nil {
				return err
			}
		}
		return nil
	}
}

// Pages is the paged list behind List, for typed clients and tables. It calls request for each page, with retries and
// with the selection's label and field selectors, and then calls use once. request may lower the limit, and ends the
// list by returning no continue token.
//
// When a continue token expires, client-go's pager starts again with an unpaged list. Pages goes on from the same key
// in a newer snapshot, so memory stays flat and no object is seen twice.
func Pages[P any](
	ctx context.Context, s Selection, request func(metav1.ListOptions) (page P, token string, err error), use func(P) error,
) error {
	options := metav1.ListOptions{LabelSelector: s.Labels, FieldSelector: s.Fields, Limit: PageSize}
	for {
		var page P
		var token string
		err := Retry(ctx, func() (err error) {
			page, token, err = request(options)
			return err
		})
		if renewed := renewedToken(err); renewed != "" {
			options.Continue = renewed
			continue
		}
		if err != nil {
			return err
		}
		if err := use(page); err != nil || token == "" {
			return err
		}
		options.Continue = token
	}
}

// renewedToken returns the continue token that the server offers in place of one that has expired, or "".
func renewedToken(err error) string {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsResourceExpired(err) {
		return ""
	}
	return status.ErrStatus.Continue
}
