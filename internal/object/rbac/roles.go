package rbac

import (
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Objects are roles and bindings.
type Objects map[bundle.Ref]*unstructured.Unstructured

// Cluster is what is known of the roles outside a release. The zero value knows only those that Kubernetes ships.
type Cluster struct {
	Roles Objects
	// Listed is set if Roles has every ClusterRole.
	Listed bool
}

// IsRole reports whether an object is a Role or a ClusterRole.
func IsRole(ref bundle.Ref) bool { return meta.Is(ref, meta.RBAC, "Role", "ClusterRole") }

// IsBinding reports whether an object is a RoleBinding or a ClusterRoleBinding.
func IsBinding(ref bundle.Ref) bool {
	return meta.Is(ref, meta.RBAC, "RoleBinding", "ClusterRoleBinding")
}

// RoleOf returns the role that a binding refers to.
func RoleOf(binding *unstructured.Unstructured) bundle.Ref {
	role := bundle.Ref{Group: meta.RBAC}
	role.Kind, _, _ = unstructured.NestedString(binding.Object, "roleRef", "kind")
	role.Name, _, _ = unstructured.NestedString(binding.Object, "roleRef", "name")
	if role.Kind == "Role" {
		role.Namespace = binding.GetNamespace()
	}
	return role
}

func clusterRole(name string) bundle.Ref {
	return bundle.Ref{Group: meta.RBAC, Kind: "ClusterRole", Name: name}
}

// shippedRoles returns what is certain of Kubernetes' own roles, for a cluster whose ClusterRoles are not known.
func shippedRoles() Objects {
	all := []any{"*"}
	roles := Objects{clusterRole("cluster-admin"): {Object: map[string]any{
		"rules": []any{map[string]any{"apiGroups": all, "resources": all, "verbs": all}},
	}}}
	for _, name := range []string{"admin", "edit", "view"} {
		selector := map[string]any{"matchLabels": map[string]any{meta.RBAC + "/aggregate-to-" + name: "true"}}
		roles[clusterRole(name)] = &unstructured.Unstructured{Object: map[string]any{
			"aggregationRule": map[string]any{"clusterRoleSelectors": []any{selector}},
		}}
	}
	return roles
}

// roleSet is the cluster's roles, before or after a change.
type roleSet struct {
	roles  Objects
	listed bool
	// selectors and members have an entry for each aggregated ClusterRole.
	selectors map[bundle.Ref][]labels.Selector
	members   map[bundle.Ref][]bundle.Ref
	resolved  map[bundle.Ref]resolvedRole
}

// resolvedRole is what a role allows, with all that it aggregates.
type resolvedRole struct {
	permissions Permissions
	// gaps names each role or selector whose permissions are not known.
	gaps sets.Set[string]
}

func newRoleSet(own, others Objects, listed bool) *roleSet {
	s := &roleSet{
		roles: maps.Clone(others), listed: listed,
		selectors: map[bundle.Ref][]labels.Selector{}, members: map[bundle.Ref][]bundle.Ref{}, resolved: map[bundle.Ref]resolvedRole{},
	}
	maps.Copy(s.roles, own)
	labelsOf := map[bundle.Ref]labels.Set{}
	for ref, role := range s.roles {
		if ref.Kind != "ClusterRole" {
			continue
		}
		labelsOf[ref] = role.GetLabels()
		rule, _ := role.Object["aggregationRule"].(map[string]any)
		for _, given := range decode[rbacv1.AggregationRule](rule).ClusterRoleSelectors {
			if selector, err := metav1.LabelSelectorAsSelector(&given); err == nil {
				s.selectors[ref] = append(s.selectors[ref], selector)
			}
		}
	}
	for aggregated, selectors := range s.selectors {
		for ref, set := range labelsOf {
			if ref != aggregated && slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(set) }) {
				s.members[aggregated] = append(s.members[aggregated], ref)
			}
		}
	}
	return s
}

// resolve works aggregation out itself. The rules that Kubernetes has written into an aggregated role are those before the change.
func (s *roleSet) resolve(role bundle.Ref) resolvedRole {
	if known, ok := s.resolved[role]; ok {
		return known
	}
	result := resolvedRole{Permissions{}, sets.New[string]()}
	seen := sets.New[bundle.Ref]()
	for queue := []bundle.Ref{role}; len(queue) > 0; queue = queue[1:] {
		ref := queue[0]
		switch {
		case seen.Has(ref):
		case s.roles[ref] == nil:
			result.gaps.Insert(ref.String())
		case len(s.selectors[ref]) == 0:
			maps.Copy(result.permissions, Parse(s.roles[ref].Object["rules"]))
		default:
			queue = append(queue, s.members[ref]...)
			for _, selector := range s.selectors[ref] {
				if !s.listed {
					result.gaps.Insert(selector.String())
				}
			}
		}
		seen.Insert(ref)
	}
	s.resolved[role] = result
	return result
}
