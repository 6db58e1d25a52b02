//go:build unix

package main

import (
	"context"
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"

	"dunnage.dev/dunnage/internal/kube"
)

func parse(plural, text string) (*unstructured.Unstructured, schema.GroupVersionResource, error) {
	object := &unstructured.Unstructured{}
	err := yaml.Unmarshal([]byte(text), &object.Object)
	return object, object.GroupVersionKind().GroupVersion().WithResource(plural), err
}

// apply writes an object as someone other than the tool that is measured.
func (p *plane) apply(ctx context.Context, plural, text string) error {
	object, resource, err := parse(plural, text)
	if err != nil {
		return err
	}
	return kube.Retry(ctx, func() error {
		_, err := p.Apply(ctx, resource, object, kube.Write{Manager: "someone"})
		return err
	})
}

func (p *plane) addNamespace(ctx context.Context, name string) error {
	return p.apply(ctx, "namespaces", fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", name))
}

// copies creates copies of an object, with the numbers from first to before end after its name.
func (p *plane) copies(ctx context.Context, plural, text string, first, end int) error {
	original, resource, err := parse(plural, text)
	if err != nil {
		return err
	}
	return inParallel(ctx, first, end, func(i int) error {
		object := original.DeepCopy()
		object.SetName(object.GetName() + strconv.Itoa(i))
		return kube.Retry(ctx, func() error {
			_, err := p.Create(ctx, resource, object, kube.Write{Manager: "someone"})
			return err
		})
	})
}

func inParallel(ctx context.Context, first, end int, do func(int) error) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(kube.Width)
	for i := first; i < end && failed.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
