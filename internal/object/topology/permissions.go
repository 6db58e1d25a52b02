package topology

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

// grant is one binding of a workload's ServiceAccount.
type grant struct {
	binding, role bundle.Ref
	rules         []rbacv1.PolicyRule
	// unknownRole is set for a role that is neither in the index nor well known.
	unknownRole bool
}

// RoleOf returns the role that a binding refers to.
func (index *Index) RoleOf(binding bundle.Ref) bundle.Ref {
	role := decode[rbacv1.RoleBinding](index.objects[binding].Object).RoleRef
	ref := bundle.Ref{Group: meta.RBAC, Kind: role.Kind, Name: role.Name}
	if role.Kind == "Role" {
		ref.Namespace = binding.Namespace
	}
	return ref
}

// Bindings returns the RoleBindings and ClusterRoleBindings.
func (index *Index) Bindings() []bundle.Ref {
	return filter(index.refs, func(ref bundle.Ref) bool { return meta.Is(ref, meta.RBAC, "RoleBinding", "ClusterRoleBinding") })
}

func (index *Index) resolveGrants() {
	bySubject := map[string][]grant{}
	var byRole memo[bundle.Ref, grant]
	for _, binding := range index.Bindings() {
		role := index.RoleOf(binding)
		g := byRole.get(role, func() (g grant) {
			g.rules, g.unknownRole = index.rules(role)
			return g
		})
		g.binding, g.role = binding, role
		for _, s := range decode[rbacv1.RoleBinding](index.objects[binding].Object).Subjects {
			name := s.Name
			if s.Kind == rbacv1.ServiceAccountKind {
				name = "system:serviceaccount:" + cmp.Or(s.Namespace, binding.Namespace) + ":" + s.Name
			}
			bySubject[name] = append(bySubject[name], g)
		}
	}
	for _, w := range index.Workloads {
		account := w.Account()
		w.grants = slices.Concat(
			bySubject["system:serviceaccount:"+account.Namespace+":"+account.Name],
			bySubject["system:serviceaccounts:"+account.Namespace], bySubject["system:serviceaccounts"])
	}
}

func (index *Index) rules(role bundle.Ref) (rules []rbacv1.PolicyRule, unknownRole bool) {
	switch {
	case index.Has(role):
	case role.Name == "cluster-admin":
		all := []string{"*"}
		return []rbacv1.PolicyRule{{APIGroups: all, Resources: all, Verbs: all}}, false
	default:
		return nil, !strings.HasPrefix(role.Name, "system:") && !slices.Contains([]string{"admin", "edit", "view"}, role.Name)
	}
	typed := decode[rbacv1.ClusterRole](index.objects[role].Object)
	if typed.AggregationRule == nil {
		return typed.Rules, false
	}
	for i := range typed.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&typed.AggregationRule.ClusterRoleSelectors[i])
		for _, ref := range index.refs {
			if err == nil && meta.Is(ref, meta.RBAC, "ClusterRole") && selector.Matches(labels.Set(index.objects[ref].GetLabels())) {
				rules = append(rules, decode[rbacv1.ClusterRole](index.objects[ref].Object).Rules...)
			}
		}
	}
	return rules, false
}

// RBACObjects returns the bindings of the workload's ServiceAccount, and their roles.
func (w *Workload) RBACObjects() []bundle.Ref {
	var refs []bundle.Ref
	for _, g := range w.grants {
		refs = append(refs, g.binding, g.role)
	}
	return refs
}

// access is a question about a workload's permissions. Any one of the verbs on any
// one of the resources will do.
type access struct {
	group            string
	resources, verbs []string
	namespace        string // AnyNamespace, or empty for the whole cluster.
	// named ignores a rule that reaches the group only through a wildcard.
	named bool
}

// AnyNamespace asks about permissions in at least one namespace.
const AnyNamespace = "*"

func (w *Workload) can(a access) bool {
	return slices.ContainsFunc(w.grants, func(g grant) bool {
		return a.isWithin(g.binding.Namespace) && slices.ContainsFunc(g.rules, a.isAllowedBy)
	})
}

// isWithin reports whether a binding in a namespace, or a ClusterRoleBinding if that is empty, can grant the access.
func (a access) isWithin(namespace string) bool {
	return namespace == "" || namespace == a.namespace || a.namespace == AnyNamespace
}

func (a access) isAllowedBy(rule rbacv1.PolicyRule) bool {
	includesAny := func(granted, needed []string) bool {
		return slices.ContainsFunc(granted, func(name string) bool { return name == "*" || slices.Contains(needed, name) })
	}
	byWildcard := !a.named && slices.Contains(rule.APIGroups, "*")
	coversGroup := byWildcard || slices.Contains(rule.APIGroups, a.group)
	return coversGroup && includesAny(rule.Verbs, a.verbs) && includesAny(rule.Resources, a.resources)
}

// hasUnknownClusterRole reports whether a ClusterRoleBinding gives the workload a role that might allow anything.
func (w *Workload) hasUnknownClusterRole() bool {
	return slices.ContainsFunc(w.grants, func(g grant) bool { return g.unknownRole && g.binding.Namespace == "" })
}

// Registers reports whether the workload may add kinds to the cluster.
func (w *Workload) Registers() bool {
	create := []string{"create"}
	return w.can(access{group: meta.Extensions, resources: []string{"customresourcedefinitions"}, verbs: create}) ||
		w.can(access{group: meta.Aggregation, resources: []string{"apiservices"}, verbs: create}) ||
		w.hasUnknownClusterRole()
}

// Watches reports whether a long-running workload may watch a resource, by a role that names the resource's API group.
func (w *Workload) Watches(r schema.GroupResource) bool {
	watch := access{group: r.Group, resources: []string{r.Resource}, verbs: []string{"watch"}, namespace: AnyNamespace, named: true}
	return !w.Batch && w.can(watch)
}

// Registrars returns the workloads that may add kinds to the cluster.
func (index *Index) Registrars() []*Workload { return index.registrars() }

func writing(r schema.GroupResource, namespace string, named bool) access {
	resources := []string{r.Resource, r.Resource + "/status", r.Resource + "/finalizers"}
	return access{group: r.Group, resources: resources, verbs: []string{"update", "patch"}, namespace: namespace, named: named}
}

// Writers returns the long-running workloads that may update a resource's objects in a namespace.
func (index *Index) Writers(r schema.GroupResource, namespace string) []*Workload {
	return index.writers.get(controlled{r, namespace}, func() []*Workload {
		writes := writing(r, namespace, false)
		return filter(index.Workloads, func(w *Workload) bool { return !w.Batch && w.can(writes) })
	})
}

type controlled struct {
	resource  schema.GroupResource
	namespace string
}

// Controllers returns the likeliest controllers among the writers: those whose
// permissions name the group, if there are any.
func (index *Index) Controllers(r schema.GroupResource, namespace string) []*Workload {
	return index.controllers.get(controlled{r, namespace}, func() []*Workload {
		writers, names := index.Writers(r, namespace), writing(r, namespace, true)
		named := filter(writers, func(w *Workload) bool { return w.can(names) })
		if len(named) > 0 {
			return named
		}
		return writers
	})
}

// Reconciles reports whether the workload's permissions show it to be a resource's
// controller, and not merely a user of it: they name the group, and let it update both the
// status and the object itself, as removing a finalizer requires. For a workload that registers kinds, either is enough.
func (w *Workload) Reconciles(r schema.GroupResource) bool {
	a := writing(r, AnyNamespace, true)
	if w.Registers() {
		return !w.Batch && w.can(a)
	}
	status, finalizers := a, a
	status.resources, finalizers.resources = []string{r.Resource + "/status"}, []string{r.Resource}
	return !w.Batch && w.can(status) && w.can(finalizers)
}

// MayDeleteCRDs reports whether the workload may delete CRDs.
func (w *Workload) MayDeleteCRDs() bool {
	return w.MayDelete(meta.CRDs().GroupResource(), "")
}

// MayDelete reports whether the workload may delete a resource's objects in a namespace or, if that is empty, in the whole cluster.
func (w *Workload) MayDelete(r schema.GroupResource, namespace string) bool {
	deletes := access{group: r.Group, resources: []string{r.Resource}, verbs: []string{"delete", "deletecollection"}, namespace: namespace}
	return w.hasUnknownClusterRole() || w.can(deletes)
}
