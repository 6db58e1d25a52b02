package topology

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// OutsideControllers returns a function that reports whether a role lets a User write a resource's status, and names that
// status. That is how a controller in a provider's control plane shows: people are given the resource itself, or everything.
func (index *Index) OutsideControllers() func(schema.GroupResource) bool {
	isUser := func(subject rbacv1.Subject) bool {
		return subject.Kind == rbacv1.UserKind && !strings.HasPrefix(subject.Name, "system:serviceaccount:")
	}
	var granted []rbacv1.PolicyRule
	for _, binding := range index.Bindings() {
		if binding.Namespace == "" && slices.ContainsFunc(decode[rbacv1.RoleBinding](index.objects[binding].Object).Subjects, isUser) {
			rules, _ := index.rules(index.RoleOf(binding))
			granted = append(granted, rules...)
		}
	}
	return func(r schema.GroupResource) bool {
		return slices.ContainsFunc(granted, func(rule rbacv1.PolicyRule) bool {
			return slices.Contains(rule.Resources, r.Resource+"/status") && writing(r, "", true).isAllowedBy(rule)
		})
	}
}
