package observe

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/rbac"
)

// PrefetchRoles returns a function that reads the roles outside the release which decide what its roles and bindings grant:
// those that it binds, and those that aggregate or are aggregated. A run that writes no role or binding reads none.
// They serve only the plan's summary, which says so of a role that could not be read.
func PrefetchRoles(ctx context.Context, c *kube.Cluster, desired *model.Desired) func(*model.Decisions) rbac.Cluster {
	resource := func(plural string) schema.GroupVersionResource {
		return schema.GroupVersionResource{Group: meta.RBAC, Version: "v1", Resource: plural}
	}
	likely := desired.Revises() && slices.ContainsFunc(desired.Items, func(item *model.DesiredItem) bool {
		if !involvesClusterRole(item) {
			return false
		}
		return item.Entry == nil || item.Entry.Content.Digest != item.Desired.Digest
	})
	listClusterRoles := kube.Prefetch(likely, func() (rbac.Objects, error) {
		roles := rbac.Objects{}
		err := c.Each(ctx, resource("clusterroles"), "", func(role *unstructured.Unstructured) error {
			roles[bundle.Ref{Group: meta.RBAC, Kind: "ClusterRole", Name: role.GetName()}] = role
			return nil
		})
		return roles, err
	})
	return func(d *model.Decisions) rbac.Cluster {
		cluster, bound, needsList := rbac.Cluster{Roles: rbac.Objects{}}, sets.New[bundle.Ref](), false
		for _, item := range d.Items {
			if !item.SendsDesired() {
				continue
			}
			needsList = needsList || involvesClusterRole(&item.DesiredItem)
			if rbac.IsBinding(item.Ref) {
				bound.Insert(rbac.RoleOf(item.Desired.Unstructured))
			}
		}
		if needsList {
			if roles, err := listClusterRoles(); err == nil {
				cluster.Roles, cluster.Listed = roles, true
			}
		}
		outside := slices.DeleteFunc(bound.UnsortedList(), func(ref bundle.Ref) bool { return ref.Kind != "Role" || d.ByRef[ref] != nil })
		roles, _ := kube.Map(ctx, outside, func(ref bundle.Ref) (*unstructured.Unstructured, error) {
			role, _ := c.Get(ctx, resource("roles"), ref.Namespace, ref.Name) // A role that cannot be read is nil.
			return role, nil
		})
		for i, role := range roles {
			cluster.Roles[outside[i]] = role
		}
		for ref, role := range d.Expected.Objects {
			if rbac.IsRole(ref) {
				cluster.Roles[ref] = role
			}
		}
		maps.DeleteFunc(cluster.Roles, func(_ bundle.Ref, role *unstructured.Unstructured) bool { return role == nil })
		return cluster
	}
}

// involvesClusterRole reports whether an item of the bundle is a ClusterRole, or binds one.
func involvesClusterRole(item *model.DesiredItem) bool {
	if item.Desired == nil || item.Ref.Group != meta.RBAC {
		return false
	}
	return item.Ref.Kind == "ClusterRole" || rbac.RoleOf(item.Desired.Unstructured).Kind == "ClusterRole"
}
