// Package stream goes through more objects than fit in memory: it lists several
// versions of a kind in step, and works on a bounded number of objects at a time.
package stream

import (
	"context"
	"errors"
	"iter"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/kube"
)

// Versions is one kind, to be listed through several of its versions.
type Versions struct {
	Cluster   *kube.Cluster
	Resources []schema.GroupVersionResource
	// OnError is called when the list of one version fails. If it returns nil, the other lists go on.
	// Without it, any failure ends the listing.
	OnError func(schema.GroupVersionResource, error) error
}

// Each calls fn once for every object, with what each version shows of it, in the order of Resources.
// The lists are not one snapshot, so an object that is created or deleted meanwhile has fewer views.
func (v Versions) Each(ctx context.Context, fn func(views []*unstructured.Unstructured) error) error {
	var cursors []*cursor
	for _, resource := range v.Resources {
		at := open(ctx, v.Cluster, resource)
		defer at.stop()
		if err := v.advance(at); err != nil {
			return err
		}
		cursors = append(cursors, at)
	}
	for ctx.Err() == nil {
		var views []*unstructured.Unstructured
		for _, at := range atLowestKey(cursors) {
			views = append(views, at.head)
			if err := v.advance(at); err != nil {
				return err
			}
		}
		if len(views) == 0 {
			return nil
		}
		if err := fn(views); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (v Versions) advance(at *cursor) error {
	at.head, _ = at.next()
	if at.err != nil && v.OnError != nil {
		return v.OnError(at.resource, at.err)
	}
	return at.err
}

// cursor is a place in the list of one version.
type cursor struct {
	resource schema.GroupVersionResource
	next     func() (*unstructured.Unstructured, bool)
	stop     func()
	// head is nil once the list has ended, and err says whether that was early.
	head *unstructured.Unstructured
	err  error
}

func open(ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource) *cursor {
	at := &cursor{resource: resource}
	at.next, at.stop = iter.Pull(func(yield func(*unstructured.Unstructured) bool) {
		at.err = Each(ctx, c, resource, func(object *unstructured.Unstructured) error {
			if !yield(object) {
				return errors.New("stopped")
			}
			return nil
		})
	})
	return at
}

// key is what the server sorts a list by.
func (c *cursor) key() string { return c.head.GetNamespace() + "/" + c.head.GetName() }

func atLowestKey(cursors []*cursor) []*cursor {
	var lowest []*cursor
	for _, at := range cursors {
		switch {
		case at.head == nil:
		case len(lowest) == 0 || at.key() < lowest[0].key():
			lowest = []*cursor{at}
		case at.key() == lowest[0].key():
			lowest = append(lowest, at)
		}
	}
	return lowest
}
