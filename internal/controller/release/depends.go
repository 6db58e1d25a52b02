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
	"dunnage.dev/dunnage/plan"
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

// dependents returns the Releases that depend on r. It looks in one namespace, or in all if namespace is empty.
func (a adapter) dependents(ctx context.Context, r *v1.Release, namespace string) (names []types.NamespacedName, err error) {
	var list v1.ReleaseList
	dependsOnIt := client.MatchingFields{dependsOnIndex: client.ObjectKeyFromObject(r).String()}
	err = a.cache.List(ctx, &list, client.InNamespace(namespace), dependsOnIt)
	for i := range list.Items {
		names = append(names, client.ObjectKeyFromObject(&list.Items[i]))
	}
	return names, err
}

func (a adapter) Related(ctx context.Context, object client.Object) []types.NamespacedName {
	r := object.(*v1.Release)
	dependents, _ := a.dependents(ctx, r, "") // A Release that is waiting also retries by itself.
	return append(dependents, dependencies(r)...)
}

// tenantView reads Releases on behalf of one Release. Those in its own namespace come from the
// controller's cache. Others are read as its ServiceAccount, so that a tenant learns nothing that RBAC hides from it.
type tenantView struct {
	adapter
	self *v1.Release
	// account reaches the cluster as the ServiceAccount of self.
	account *kube.Cluster
}

// get returns nil for a Release that does not exist.
func (v tenantView) get(ctx context.Context, name types.NamespacedName) (*v1.Release, error) {
	r := &v1.Release{}
	if name.Namespace == v.self.Namespace {
		if err := v.cache.Get(ctx, name, r); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		return r, nil
	}
	releases := schema.GroupVersionResource{Group: v1.Group, Version: v1.Version, Resource: "releases"}
	live, err := v.account.Get(ctx, releases, name.Namespace, name.Name)
	if live == nil || err != nil {
		return nil, err
	}
	return r, runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, r)
}

// path returns a chain of dependencies that leads from one Release to another, without from itself. It returns nil if there is none.
func (v tenantView) path(ctx context.Context, from *v1.Release, to types.NamespacedName, seen map[types.NamespacedName]bool) []string {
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

// checkDependencies is the precondition of an install or an upgrade: every dependency is ready.
func (a adapter) checkDependencies(ctx context.Context, account *kube.Cluster, r *v1.Release) (reason, message string) {
	v, self := tenantView{a, r, account}, client.ObjectKeyFromObject(r)
	if cycle := v.path(ctx, r, self, map[types.NamespacedName]bool{}); cycle != nil {
		return v1.ReasonDependencyCycle, fmt.Sprintf("the release depends on itself: %s -> %s", self, strings.Join(cycle, " -> "))
	}
	var awaited []string
	for _, name := range dependencies(r) {
		d, err := v.get(ctx, name)
		switch {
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

// checkDependents is the precondition of a removal: no Release depends on this one.
// Only Releases in the same namespace count. Otherwise any tenant could block the removal.
func (a adapter) checkDependents(ctx context.Context, account *kube.Cluster, r *v1.Release) (reason, message string) {
	dependents, err := a.dependents(ctx, r, r.Namespace)
	if err != nil {
		return v1.ReasonDeletionBlocked, "the Releases that depend on this one are not known yet"
	}
	var names []string
	for _, name := range dependents {
		// A dependent that is also a dependency does not count, because the Releases of a cycle would wait for each other.
		if (tenantView{a, r, account}).path(ctx, r, name, map[types.NamespacedName]bool{}) == nil {
			names = append(names, name.Name)
		}
	}
	if len(names) == 0 {
		return "", ""
	}
	slices.Sort(names)
	return v1.ReasonDeletionBlocked, "these Releases depend on it, and must be deleted first: " + strings.Join(names, ", ")
}

// departing returns the releases of a namespace whose Release is being deleted, and whose objects are to be deleted with it.
func (a adapter) departing(ctx context.Context, namespace string) (releases []plan.Release) {
	var list v1.ReleaseList
	_ = a.cache.List(ctx, &list, client.InNamespace(namespace)) // A removal that is refused for lack of this is tried again.
	for i := range list.Items {
		r := &list.Items[i]
		leavesObjects := r.Spec.Deletion.Policy == v1.KeepRelease || r.Spec.Deletion.Policy == v1.ForgetRelease
		if r.DeletionTimestamp != nil && !leavesObjects && !r.Spec.Suspend {
			releases = append(releases, plan.Release{Namespace: r.Namespace, Name: r.Name})
		}
	}
	return releases
}
