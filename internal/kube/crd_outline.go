package kube

import (
	"context"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// A CRD can take a megabyte, nearly all of it schemas. As JSON, that costs the server and the client about a tenth of a second
// each, at every read. So CRDs travel as protobuf, and code that needs no schema gets an outline.

// Outline returns a CRD without its schemas. It is for reading: to write it back would remove them.
func Outline(crd *apiextensionsv1.CustomResourceDefinition) *unstructured.Unstructured {
	outline := *crd
	outline.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	outline.Spec.Versions = slices.Clone(crd.Spec.Versions)
	for i := range outline.Spec.Versions {
		outline.Spec.Versions[i].Schema = nil
	}
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&outline) // Only a schema has values that may not encode.
	return &unstructured.Unstructured{Object: content}
}

// ApplyCRD is Apply for a CRD.
func (c *Cluster) ApplyCRD(
	ctx context.Context, object *unstructured.Unstructured, w Write,
) (*apiextensionsv1.CustomResourceDefinition, error) {
	data, options, err := applyRequest(object, w)
	if err != nil {
		return nil, err
	}
	return c.CRDs.Patch(ctx, object.GetName(), types.ApplyPatchType, data, options)
}

// listWatch lists and watches the objects of a selection. For CRDs it gives outlines.
func (c *Cluster) listWatch(s Selection) cache.ListWatch {
	client := c.Dynamic.Resource(s.Resource).Namespace(s.Namespace)
	if s.Resource != apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions") {
		list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		}
		return cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: client.Watch}
	}
	return cache.ListWatch{ListWithContextFunc: c.listOutlines, WatchFuncWithContext: c.watchOutlines}
}

func (c *Cluster) listOutlines(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	crds, err := c.CRDs.List(ctx, options)
	if err != nil {
		return nil, err
	}
	outlines := &unstructured.UnstructuredList{}
	outlines.SetResourceVersion(crds.ResourceVersion)
	outlines.SetContinue(crds.Continue)
	for i := range crds.Items {
		outlines.Items = append(outlines.Items, *Outline(&crds.Items[i]))
	}
	return outlines, nil
}

func (c *Cluster) watchOutlines(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	stream, err := c.CRDs.Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	return watch.Filter(stream, func(event watch.Event) (watch.Event, bool) {
		if crd, isCRD := event.Object.(*apiextensionsv1.CustomResourceDefinition); isCRD {
			event.Object = Outline(crd)
		}
		return event, true
	}), nil
}
