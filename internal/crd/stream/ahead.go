package stream

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/kube"
)

// Each calls fn for every object of a resource, in the order of the list. It reads the next page while fn works on the last.
func Each(ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource, fn func(*unstructured.Unstructured) error) error {
	ctx, cancel := context.WithCancel(ctx)
	objects := make(chan *unstructured.Unstructured, kube.PageSize/2)
	listErr := errors.New("the list has ended early")
	go func() {
		defer close(objects)
		listErr = c.Each(ctx, resource, "", func(object *unstructured.Unstructured) error {
			objects <- object
			return context.Cause(ctx)
		})
	}()
	defer func() {
		cancel()
		for range objects {
			continue // The list must have ended before Each returns.
		}
	}()
	for object := range objects {
		if err := fn(object); err != nil {
			return err
		}
	}
	return listErr
}
