package release

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/kube"
)

const dependsOnIndex = "dependsOn"

func dependencies(r *v1.Release) (names []types.NamespacedName) {
	for _, d := range r.Spec.DependsOn {
		names = append(names, types.NamespacedName{Namespace: cmp.Or(d.Namespace, r.Namespace), Name: d.Name})
	}
	return names
}

func indexDependencies(object client.Object) (keys []string) {
	for _, name := range dependencies(object.(*v1.Release)) {
		keys = append(keys, name.String())
	}
	return keys
}

// dependants looks in one namespace, or in all if that is empty.
func (k kind) dependants(ctx context.Context, r *v1.Release, namespace string) (names []types.NamespacedName, err error) {
	var list v1.ReleaseList
	err = k.cache.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{dependsOnIndex: client.ObjectKeyFromObject(r).String()})
	for i := range list.Items {
		names = append(names, client.ObjectKeyFromObject(&list.Items[i]))
	}
	return names, err
}

func (k kind) Related(ctx context.Context, object client.Object) []types.NamespacedName {
	r := object.(*v1.Release)
	dependants, _ := k.dependants(ctx, r, "") // Those that are held also look again by themselves.
	return append(dependants, dependencies(r)...)
}

// view is the Releases as one of them may see them.
type view struct {
	kind
	self *v1.Release
	// account is the cluster as its ServiceAccount.
	account *kube.Cluster
}

// get returns nil for a Release that does not exist.
func (v view) get(ctx context.Context, name types.NamespacedName) (*v1.Release, error) {
	r := &v1.Release{}
	if name.Namespace == v.self.Namespace {
		if err := v.cache.Get(ctx, name, r); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		return r, nil
	}
	live, err := v.account.Get(ctx, schema.GroupVersionResource{Group: v1.Group, Version: v1.Version, Resource: "releases"}, name.Namespace, name.Name)
	if live == nil || err != nil {
		return nil, err
	}
	return r, runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, r)
}

// path returns a chain of dependencies from a Release to another, less the first, or nil.
func (v view) path(ctx context.Context, from *v1.Release, to types.NamespacedName, seen map[types.NamespacedName]bool) []string {
	for _, name := range dependencies(from) {
		if name == to {
			return []string{name.String()}
		}
		if seen[name] {
			continue
		}
		seen[name] = true
		if next, err := v.get(ctx, name); next != nil && err == nil {
			if rest := v.path(ctx, next, to, seen); rest != nil {
				return append([]string{name.String()}, rest...)
			}
		}
	}
	return nil
}

func (k kind) awaitDependencies(ctx context.Context, account *kube.Cluster, r *v1.Release) (reason, message string) {
	v, self := view{k, r, account}, client.ObjectKeyFromObject(r)
	if cycle := v.path(ctx, r, self, map[types.NamespacedName]bool{}); cycle != nil {
		return v1.ReasonDependencyCycle, fmt.Sprintf("the release depends on itself: %s -> %s", self, strings.Join(cycle, " -> "))
	}
	var awaited []string
	for _, name := range dependencies(r) {
		switch d, err := v.get(ctx, name); {
		case err != nil:
			awaited = append(awaited, fmt.Sprintf("Release %s cannot be read: %v", name, err))
		case d == nil:
			awaited = append(awaited, fmt.Sprintf("Release %s does not exist", name))
		case d.DeletionTimestamp != nil:
			awaited = append(awaited, fmt.Sprintf("Release %s is being deleted", name))
		case d.Status.ObservedGeneration != d.Generation || !apimeta.IsStatusConditionTrue(d.Status.Conditions, v1.Ready):
			awaited = append(awaited, fmt.Sprintf("Release %s is not ready", name))
		}
	}
	if len(awaited) == 0 {
		return "", ""
	}
	return v1.ReasonDependencyNotReady, strings.Join(awaited, "; ")
}

// awaitDependants holds a removal for the Releases of its own namespace alone, or any tenant could block it.
func (k kind) awaitDependants(ctx context.Context, account *kube.Cluster, r *v1.Release) (reason, message string) {
	dependants, err := k.dependants(ctx, r, r.Namespace)
	if err != nil {
		return v1.ReasonDeletionBlocked, "the Releases that depend on this one are not known yet"
	}
	var names []string
	for _, name := range dependants {
		// Those of a cycle would wait for each other.
		if (view{k, r, account}).path(ctx, r, name, map[types.NamespacedName]bool{}) == nil {
			names = append(names, name.Name)
		}
	}
	if slices.Sort(names); len(names) == 0 {
		return "", ""
	}
	return v1.ReasonDeletionBlocked, "these Releases depend on it, and must go first: " + strings.Join(names, ", ")
}
