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

// Get returns an object, or nil if there is none.
func (c *Cluster) Get(ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (*unstructured.Unstructured, error) {
	object, err := Fetch(ctx, func() (*unstructured.Unstructured, error) {
		return c.Dynamic.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// Each calls fn for every object of a resource, a page at a time.
func (c *Cluster) Each(ctx context.Context, resource schema.GroupVersionResource, namespace string, fn func(*unstructured.Unstructured) error) error {
	return c.List(ctx, Selection{Resource: resource, Namespace: namespace}, fn)
}

// List calls fn for every selected object, a page at a time.
func (c *Cluster) List(ctx context.Context, s Selection, fn func(*unstructured.Unstructured) error) error {
	return pages(ctx, s, fn, func(options metav1.ListOptions) ([]unstructured.Unstructured, string, error) {
		page, err := c.Dynamic.Resource(s.Resource).Namespace(s.Namespace).List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return page.Items, page.GetContinue(), nil
	})
}

// ListMetadata is List for the objects' metadata alone.
func (c *Cluster) ListMetadata(ctx context.Context, s Selection, fn func(*metav1.PartialObjectMetadata) error) error {
	return pages(ctx, s, fn, func(options metav1.ListOptions) ([]metav1.PartialObjectMetadata, string, error) {
		page, err := c.Metadata.Resource(s.Resource).Namespace(s.Namespace).List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		return page.Items, page.Continue, nil
	})
}

// pages differs from client-go's pager where a continue token expires: that
// one starts again with an unpaged list, and this one goes on from the same key
// in a newer snapshot, so memory stays flat and no object is seen twice.
func pages[T any](ctx context.Context, s Selection, fn func(*T) error, list func(metav1.ListOptions) ([]T, string, error)) error {
	options := metav1.ListOptions{LabelSelector: s.Labels, FieldSelector: s.Fields, Limit: PageSize}
	for {
		var items []T
		var next string
		err := Retry(ctx, func() (err error) {
			items, next, err = list(options)
			return err
		})
		var status *apierrors.StatusError
		if apierrors.IsResourceExpired(err) && errors.As(err, &status) && status.ErrStatus.Continue != "" {
			next, err = status.ErrStatus.Continue, nil
		}
		if err != nil {
			return err
		}
		for i := range items {
			if err := fn(&items[i]); err != nil {
				return err
			}
		}
		if next == "" {
			return nil
		}
		options.Continue = next
	}
}
