//go:build unix

package main

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// inventory counts a workload's objects in the cluster.
type inventory struct {
	CRDs, CustomResources, ConfigMaps, RBAC, ReadyPods int
	Mark                                               string
}

// verify returns an error unless the cluster contains the workload with this mark or, for no mark, none of it.
func (p *plane) verify(ctx context.Context, w workload, mark string) error {
	var want inventory
	if mark != "" {
		want = inventory{CRDs: w.crds, CustomResources: w.crds * w.customResources, ConfigMaps: w.configMaps, Mark: mark}
		if w.operator {
			want.RBAC, want.ReadyPods = 3, 1
		}
	}
	got, err := p.inventory(ctx, w)
	if err == nil && got != want {
		err = fmt.Errorf("the cluster has %+v, and should have %+v", got, want)
	}
	return err
}

func (p *plane) inventory(ctx context.Context, w workload) (c inventory, err error) {
	get := func(count *int, resource schema.GroupVersionResource, namespace, name string) map[string]any {
		var object *unstructured.Unstructured
		if err == nil {
			object, err = p.Get(ctx, resource, namespace, name)
		}
		if object == nil {
			return nil
		}
		*count++
		return object.Object
	}
	for i := range w.crds {
		if get(&c.CRDs, meta.CRDs(), "", "widgets."+w.group(i)) != nil {
			var count int
			count, err = p.widgets(ctx, w.group(i), "v1")
			c.CustomResources += count
		}
	}
	for i := range w.configMaps + 1 { // One more is there if it has not been pruned.
		object := get(&c.ConfigMaps, meta.Core("configmaps"), w.namespace, fmt.Sprint("c", i))
		if i == 0 {
			c.Mark, _, _ = unstructured.NestedString(object, "data", "mark")
		}
	}
	rbac := schema.GroupVersion{Group: meta.RBAC, Version: "v1"}
	get(&c.RBAC, meta.Core("serviceaccounts"), w.namespace, "operator")
	get(&c.RBAC, rbac.WithResource("clusterroles"), "", w.namespace)
	get(&c.RBAC, rbac.WithResource("clusterrolebindings"), "", w.namespace)
	if err != nil {
		return c, err
	}
	deployment, err := p.Core.AppsV1().Deployments(w.namespace).Get(ctx, "operator", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return c, nil
	} else if err == nil {
		c.ReadyPods = int(deployment.Status.ReadyReplicas)
	}
	return c, err
}

// widgets counts the Widgets of a group that have their size. One that is stored in a version which is gone gives an error.
func (p *plane) widgets(ctx context.Context, group, version string) (count int, _ error) {
	resource := schema.GroupVersionResource{Group: group, Version: version, Resource: "widgets"}
	err := p.List(ctx, kube.Selection{Resource: resource}, func(object *unstructured.Unstructured) error {
		if size, _, _ := unstructured.NestedInt64(object.Object, "spec", "size"); size == 1 {
			count++
		}
		return nil
	})
	return count, err
}
