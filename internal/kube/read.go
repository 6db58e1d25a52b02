package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// PageSize is how many objects one list request asks for. ListMetadata starts with as many.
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
		return c.page(ctx, s, options)
	}, eachItem(fn))
}

// page returns one page of a list, and its continue token.
func (c *Cluster) page(ctx context.Context, s Selection, options metav1.ListOptions) ([]unstructured.Unstructured, string, error) {
	var list struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta  `json:"metadata"`
		Items    []map[string]any `json:"items"`
	}
	request := within(c.rest.Get(), s.Resource.GroupVersion(), s.Namespace).Suffix(s.Resource.Resource)
	if err := decodeAnswer(ctx, request, &options, &list); err != nil {
		return nil, "", err
	}
	if list.Kind == "" || list.Kind == "Status" {
		return nil, "", fmt.Errorf("the answer to a list of %s is not a list", s.Resource.GroupResource())
	}
	items := make([]unstructured.Unstructured, len(list.Items))
	for i, content := range list.Items {
		item := &items[i]
		item.Object = content
		if item.GetKind() == "" && item.GetAPIVersion() == "" { // The items of a built-in kind have neither.
			item.SetKind(strings.TrimSuffix(list.Kind, "List"))
			item.SetAPIVersion(list.APIVersion)
		}
	}
	return items, list.Metadata.Continue, nil
}

// ListMetadata is List for the objects' metadata alone. Its pages grow while the objects are small.
func (c *Cluster) ListMetadata(ctx context.Context, s Selection, fn func(*metav1.PartialObjectMetadata) error) error {
	limit := int64(PageSize)
	return Pages(ctx, s, func(options metav1.ListOptions) ([]metav1.PartialObjectMetadata, string, error) {
		options.Limit = limit
		page, err := c.Metadata.Resource(s.Resource).Namespace(s.Namespace).List(ctx, options)
		if err != nil {
			return nil, "", err
		}
		if page.Continue != "" {
			limit = nextLimit(len(page.Items), page.Size())
		}
		return page.Items, page.Continue, nil
	}, eachItem(fn))
}

// nextLimit returns how many objects' metadata to ask for, after a page that had this many objects and bytes.
// For each page the server walks over all the keys that remain, so small pages make a long list quadratic.
func nextLimit(objects, size int) int64 {
	const growth, maxObjects, maxSize = 4, 8000, 4 << 20
	fitting := maxSize * int64(objects) / int64(max(size, 1))
	return max(PageSize, min(growth*int64(objects), fitting, maxObjects))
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
// with the selection's label and field selectors, and then calls use once. request may change the limit, and ends the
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
