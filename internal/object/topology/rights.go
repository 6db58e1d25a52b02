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

// grant is one binding of a workload's account.
type grant struct {
	binding, role bundle.Ref
	rules         []rbacv1.PolicyRule
	// opaque is set for a role that is neither in the index nor well known.
	opaque bool
}

// RoleOf returns the role that a binding refers to.
func (x *Index) RoleOf(binding bundle.Ref) bundle.Ref {
	role := decode[rbacv1.RoleBinding](x.objects[binding].Object).RoleRef
	ref := bundle.Ref{Group: meta.RBAC, Kind: role.Kind, Name: role.Name}
	if role.Kind == "Role" {
		ref.Namespace = binding.Namespace
	}
	return ref
}

// Bindings returns the RoleBindings and ClusterRoleBindings.
func (x *Index) Bindings() []bundle.Ref {
	return filter(x.refs, func(ref bundle.Ref) bool { return meta.Is(ref, meta.RBAC, "RoleBinding", "ClusterRoleBinding") })
}

func (x *Index) grant() {
	bySubject := map[string][]grant{}
	var byRole memo[bundle.Ref, grant]
	for _, binding := range x.Bindings() {
		role := x.RoleOf(binding)
		g := byRole.get(role, func() (g grant) {
			g.rules, g.opaque = x.rules(role)
			return g
		})
		g.binding, g.role = binding, role
		for _, s := range decode[rbacv1.RoleBinding](x.objects[binding].Object).Subjects {
			name := s.Name
			if s.Kind == rbacv1.ServiceAccountKind {
				name = "system:serviceaccount:" + cmp.Or(s.Namespace, binding.Namespace) + ":" + s.Name
			}
			bySubject[name] = append(bySubject[name], g)
		}
	}
	for _, w := range x.Workloads {
		account := w.Account()
		w.grants = slices.Concat(
			bySubject["system:serviceaccount:"+account.Namespace+":"+account.Name],
			bySubject["system:serviceaccounts:"+account.Namespace], bySubject["system:serviceaccounts"])
	}
}

func (x *Index) rules(role bundle.Ref) (rules []rbacv1.PolicyRule, opaque bool) {
	switch {
	case x.Has(role):
	case role.Name == "cluster-admin":
		all := []string{"*"}
		return []rbacv1.PolicyRule{{APIGroups: all, Resources: all, Verbs: all}}, false
	default:
		return nil, !strings.HasPrefix(role.Name, "system:") && !slices.Contains([]string{"admin", "edit", "view"}, role.Name)
	}
	typed := decode[rbacv1.ClusterRole](x.objects[role].Object)
	if typed.AggregationRule == nil {
		return typed.Rules, false
	}
	for i := range typed.AggregationRule.ClusterRoleSelectors {
		selector, err := metav1.LabelSelectorAsSelector(&typed.AggregationRule.ClusterRoleSelectors[i])
		for _, ref := range x.refs {
			if err == nil && meta.Is(ref, meta.RBAC, "ClusterRole") && selector.Matches(labels.Set(x.objects[ref].GetLabels())) {
				rules = append(rules, decode[rbacv1.ClusterRole](x.objects[ref].Object).Rules...)
			}
		}
	}
	return rules, false
}

// Rights returns the bindings of the workload's account, and their roles.
func (w *Workload) Rights() []bundle.Ref {
	var refs []bundle.Ref
	for _, g := range w.grants {
		refs = append(refs, g.binding, g.role)
	}
	return refs
}

// access is a question about a workload's rights. Any one of the verbs on any
// one of the resources will do.
type access struct {
	group            string
	resources, verbs []string
	namespace        string // AnyNamespace, or empty for the whole cluster.
	// named ignores a rule that reaches the group only through a wildcard.
	named bool
}

// AnyNamespace asks about rights in at least one namespace.
const AnyNamespace = "*"

func (w *Workload) can(a access) bool {
	matches := func(granted []string, wanted ...string) bool {
		return slices.ContainsFunc(granted, func(g string) bool { return g == "*" || slices.Contains(wanted, g) })
	}
	for _, g := range w.grants {
		if in := g.binding.Namespace; in != "" && in != a.namespace && a.namespace != AnyNamespace {
			continue
		}
		for _, rule := range g.rules {
			if matches(rule.Verbs, a.verbs...) && matches(rule.Resources, a.resources...) &&
				(slices.Contains(rule.APIGroups, a.group) || !a.named && matches(rule.APIGroups)) {
				return true
			}
		}
	}
	return false
}

// Registers reports whether the workload may add kinds to the cluster.
func (w *Workload) Registers() bool {
	create := []string{"create"}
	return w.can(access{group: meta.Extensions, resources: []string{"customresourcedefinitions"}, verbs: create}) ||
		w.can(access{group: meta.Aggregation, resources: []string{"apiservices"}, verbs: create}) ||
		slices.ContainsFunc(w.grants, func(g grant) bool { return g.opaque && g.binding.Namespace == "" })
}

// Registrars returns the workloads that may add kinds to the cluster.
func (x *Index) Registrars() []*Workload { return x.registrars() }

func writing(r schema.GroupResource, namespace string, named bool) access {
	return access{r.Group, []string{r.Resource, r.Resource + "/status", r.Resource + "/finalizers"}, []string{"update", "patch"}, namespace, named}
}

// Writers returns the long-running workloads that may update a resource's objects in a namespace.
func (x *Index) Writers(r schema.GroupResource, namespace string) []*Workload {
	return x.writers.get(controlled{r, namespace}, func() []*Workload {
		writes := writing(r, namespace, false)
		return filter(x.Workloads, func(w *Workload) bool { return !w.Batch && w.can(writes) })
	})
}

type controlled struct {
	resource  schema.GroupResource
	namespace string
}

// Controllers returns the likeliest controllers among the writers: those whose
// rights name the group, if there are any.
func (x *Index) Controllers(r schema.GroupResource, namespace string) []*Workload {
	return x.controllers.get(controlled{r, namespace}, func() []*Workload {
		writers, names := x.Writers(r, namespace), writing(r, namespace, true)
		if named := filter(writers, func(w *Workload) bool { return w.can(names) }); len(named) > 0 {
			return named
		}
		return writers
	})
}

// Reconciles reports whether the workload's rights show it to be a resource's
// controller, and not merely a user of it: they name the group, and reach its
// status and, as a finalizer takes, the object itself.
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
	boundToUnknownRole := slices.ContainsFunc(w.grants, func(g grant) bool { return g.opaque && g.binding.Namespace == "" })
	deletes := access{group: meta.Extensions, resources: []string{"customresourcedefinitions"}, verbs: []string{"delete", "deletecollection"}}
	return boundToUnknownRole || w.can(deletes)
}
