package topology

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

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

// account is a ServiceAccount with its bindings, and the places in Index.Workloads of the workloads that use it.
type account struct {
	grants    []grant
	workloads []int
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
	index.grantees = map[string]sets.Set[*account]{}
	accounts := map[bundle.Ref]*account{}
	for place, w := range index.Workloads {
		ref := w.Account()
		if accounts[ref] == nil {
			accounts[ref] = index.addAccount(slices.Concat(
				bySubject["system:serviceaccount:"+ref.Namespace+":"+ref.Name],
				bySubject["system:serviceaccounts:"+ref.Namespace], bySubject["system:serviceaccounts"]))
		}
		w.grants, accounts[ref].workloads = accounts[ref].grants, append(accounts[ref].workloads, place)
	}
}

func (index *Index) addAccount(grants []grant) *account {
	added := &account{grants: grants}
	for _, g := range grants {
		for _, rule := range g.rules {
			for _, resource := range rule.Resources {
				if index.grantees[resource] == nil {
					index.grantees[resource] = sets.New[*account]()
				}
				index.grantees[resource].Insert(added)
			}
		}
	}
	return added
}

// longRunningWith returns the long-running workloads that have an access. It asks only the accounts whose roles name the resource.
func (index *Index) longRunningWith(a access) (workloads []*Workload) {
	var places []int
	for _, resource := range append([]string{"*"}, a.resources...) {
		for candidate := range index.grantees[resource] {
			if a.isGrantedBy(candidate.grants) {
				places = append(places, candidate.workloads...)
			}
		}
	}
	slices.Sort(places)
	for _, place := range slices.Compact(places) {
		if w := index.Workloads[place]; !w.Batch {
			workloads = append(workloads, w)
		}
	}
	return workloads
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

func (w *Workload) can(a access) bool { return a.isGrantedBy(w.grants) }

func (a access) isGrantedBy(grants []grant) bool {
	return slices.ContainsFunc(grants, func(g grant) bool {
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
		return index.longRunningWith(writing(r, namespace, false))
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
		named := index.longRunningWith(writing(r, namespace, true))
		if len(named) > 0 {
			return named
		}
		return index.Writers(r, namespace)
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
