package topology

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/object/meta"
)

// MayUpdate reports whether the workload may update a resource's objects themselves, as removing a finalizer requires.
// The subresource "finalizers" does not allow that, despite its name.
func (w *Workload) MayUpdate(r schema.GroupResource, namespace string) bool {
	updates := writing(r, namespace, false)
	updates.resources = []string{r.Resource}
	return w.can(updates)
}

// CustomGroups returns the API groups that the workload's roles name, less those that Kubernetes ships.
func (w *Workload) CustomGroups() (groups []string) {
	for _, g := range w.grants {
		for _, rule := range g.rules {
			groups = append(groups, filter(rule.APIGroups, func(group string) bool { return group != "*" && !meta.BuiltIn(group) })...)
		}
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}
