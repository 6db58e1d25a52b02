package rbac

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// Change is a release's roles and bindings before and after a run, those that stay as they are included.
type Change struct {
	Before, After Objects
	// Hooks are those of them that are hooks.
	Hooks sets.Set[bundle.Ref]
}

// holder is a subject in one namespace, or in the whole cluster.
type holder struct {
	subject   bundle.Ref
	namespace string
	hook      bool
}

// Gains returns the permissions that the change gives. A subject gains nothing by a rule that one of the release's
// bindings has given it already, so a role that is renamed or split gives nothing.
func (c Change) Gains(cluster Cluster) []plan.Grant {
	others := Objects{}
	if !cluster.Listed {
		others = shippedRoles()
	}
	maps.Copy(others, cluster.Roles)
	maps.DeleteFunc(others, func(ref bundle.Ref, _ *unstructured.Unstructured) bool {
		return c.Before[ref] != nil || c.After[ref] != nil
	})
	roles := comparison{newRoleSet(c.Before, others, cluster.Listed), newRoleSet(c.After, others, cluster.Listed)}

	had, has := c.holdings(c.Before), c.holdings(c.After)
	grants := roles.grantsToSubjects(had, has)
	for _, role := range c.rolesForOthers(roles.after, has) {
		grant := roles.gained([]bundle.Ref{role}, []bundle.Ref{role})
		grant.Namespace = role.Namespace
		grants = append(grants, grant)
	}
	grants = slices.DeleteFunc(grants, func(grant plan.Grant) bool { return len(grant.Roles) == 0 })
	slices.SortStableFunc(grants, func(a, b plan.Grant) int { return greatestDanger(b) - greatestDanger(a) })
	return grants
}

func greatestDanger(grant plan.Grant) int {
	if len(grant.Rules) == 0 {
		return 0
	}
	return Danger(grant.Rules[0])
}

// holdings returns the roles that the bindings among some objects give to each holder.
func (c Change) holdings(objects Objects) map[holder][]bundle.Ref {
	held := map[holder][]bundle.Ref{}
	for _, ref := range slices.SortedFunc(maps.Keys(objects), bundle.Ref.Compare) {
		if !IsBinding(ref) {
			continue
		}
		for _, s := range decode[rbacv1.RoleBinding](map[string]any{"subjects": objects[ref].Object["subjects"]}).Subjects {
			h := holder{subject: bundle.Ref{Kind: s.Kind, Name: s.Name}, namespace: ref.Namespace, hook: c.Hooks.Has(ref)}
			if s.Kind == rbacv1.ServiceAccountKind {
				h.subject.Namespace = cmp.Or(s.Namespace, ref.Namespace)
			}
			held[h] = append(held[h], RoleOf(objects[ref]))
		}
	}
	return held
}

// rolesForOthers returns the roles whose holders the release's bindings do not name: those outside the release that
// aggregate one of its roles, such as "view", and those of its own that it neither binds nor aggregates.
func (c Change) rolesForOthers(roles *roleSet, held map[holder][]bundle.Ref) []bundle.Ref {
	found, accountedFor := sets.New[bundle.Ref](), sets.New[bundle.Ref]()
	for _, bound := range held {
		accountedFor.Insert(bound...)
	}
	for aggregated, members := range roles.members {
		accountedFor.Insert(members...)
		if c.After[aggregated] == nil && slices.ContainsFunc(members, func(ref bundle.Ref) bool { return c.After[ref] != nil }) {
			found.Insert(aggregated)
		}
	}
	for ref := range c.After {
		if IsRole(ref) && !accountedFor.Has(ref) {
			found.Insert(ref)
		}
	}
	return slices.SortedFunc(maps.Keys(found), bundle.Ref.Compare)
}

type comparison struct{ before, after *roleSet }

// grantsToSubjects gives one grant to all the subjects whose roles are the same.
func (c comparison) grantsToSubjects(had, has map[holder][]bundle.Ref) (grants []plan.Grant) {
	holders := slices.SortedFunc(maps.Keys(has), func(a, b holder) int {
		return cmp.Or(a.subject.Compare(b.subject), cmp.Compare(a.namespace, b.namespace), slices.CompareFunc(has[a], has[b], bundle.Ref.Compare))
	})
	byRoles, places := map[string]plan.Grant{}, map[string]int{}
	for _, h := range holders {
		earlier := slices.Concat(had[holder{subject: h.subject}], had[holder{subject: h.subject, namespace: h.namespace}])
		roles := fmt.Sprintf("%q %q", earlier, has[h])
		if _, known := byRoles[roles]; !known {
			byRoles[roles] = c.gained(earlier, has[h])
		}
		key := fmt.Sprintf("%s %q %t", roles, h.namespace, h.hook)
		if _, placed := places[key]; !placed {
			grant := byRoles[roles]
			grant.Namespace, grant.Hook = h.namespace, h.hook
			places[key], grants = len(grants), append(grants, grant)
		}
		grants[places[key]].Subjects = append(grants[places[key]].Subjects, h.subject)
	}
	return grants
}

// gained returns what some roles allow after the change, and the earlier ones did not allow before it.
func (c comparison) gained(earlier, roles []bundle.Ref) (grant plan.Grant) {
	had, gaps := Permissions{}, sets.New[string]()
	for _, role := range earlier {
		resolved := c.before.resolve(role)
		maps.Copy(had, resolved.permissions)
		maps.Copy(gaps, resolved.gaps)
	}
	gained := Permissions{}
	for _, role := range slices.Compact(slices.SortedFunc(slices.Values(roles), bundle.Ref.Compare)) {
		resolved, count := c.after.resolve(role), len(gained)
		for one := range resolved.permissions {
			if !had.allow(one) {
				gained[one] = true
			}
		}
		hasNewGap := !gaps.IsSuperset(resolved.gaps)
		if hasNewGap {
			grant.Unread = append(grant.Unread, role)
		}
		if hasNewGap || len(gained) > count {
			grant.Roles = append(grant.Roles, role)
		}
	}
	grant.Rules = gained.Rules()
	return grant
}
