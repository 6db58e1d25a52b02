// Package rbac works out which permissions a change to roles and bindings gives, and to whom.
package rbac

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"dunnage.dev/dunnage/plan"
)

// maxPermissions bounds a role's single permissions. A rule of a few kilobytes can multiply out to billions.
const maxPermissions = 50000

// separator joins the parts of a rule that is too large to take apart.
const separator = ", "

// permission is one verb on one resource or URL. An empty name means every object.
type permission struct{ group, resource, name, url, verb string }

// Permissions is what some rules allow, however they are grouped or ordered.
type Permissions map[permission]bool

// Parse returns the permissions of a role's field "rules".
func Parse(rules any) Permissions {
	p := Permissions{}
	for _, rule := range decode[rbacv1.Role](map[string]any{"rules": rules}).Rules {
		p.add(rule)
	}
	return p
}

func decode[T any](content map[string]any) T {
	var typed T
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &typed) // The server refuses a malformed object.
	return typed
}

func (p Permissions) add(rule rbacv1.PolicyRule) {
	groups, resources, names, urls, verbs := rule.APIGroups, rule.Resources, rule.ResourceNames, rule.NonResourceURLs, rule.Verbs
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = cmp.Or(name, `""`) // To Kubernetes, an empty name matches only the requests that name no object.
	}
	if len(names) == 0 {
		names = []string{""}
	}
	targets := float64(len(groups))*float64(len(resources))*float64(len(names)) + float64(len(urls))
	if float64(len(p))+targets*float64(len(verbs)) > maxPermissions {
		join := func(words []string) string { return strings.Join(words, separator) }
		p[permission{join(groups), join(resources), join(names), join(urls), join(verbs)}] = true
		return
	}
	for _, verb := range verbs {
		for _, url := range urls {
			p[permission{url: url, verb: verb}] = true
		}
		for _, group := range groups {
			for _, resource := range resources {
				for _, name := range names {
					p[permission{group: group, resource: resource, name: name, verb: verb}] = true
				}
			}
		}
	}
}

// Without returns the permissions that other does not spell out.
func (p Permissions) Without(other Permissions) Permissions {
	rest := maps.Clone(p)
	maps.DeleteFunc(rest, func(one permission, _ bool) bool { return other[one] })
	return rest
}

// allow reports whether a permission is among these, be it through a wildcard.
func (p Permissions) allow(one permission) bool {
	if p[one] {
		return true
	}
	if one.url != "" {
		return p.allowURL(one.url, one.verb) || p.allowURL(one.url, "*")
	}
	resources := []string{one.resource, "*"}
	if _, subresource, ok := strings.Cut(one.resource, "/"); ok && !strings.Contains(one.resource, separator) {
		resources = append(resources, "*/"+subresource)
	}
	for _, verb := range []string{one.verb, "*"} {
		for _, group := range []string{one.group, "*"} {
			for _, resource := range resources {
				if p[permission{group, resource, one.name, "", verb}] || p[permission{group, resource, "", "", verb}] {
					return true
				}
			}
		}
	}
	return false
}

// allowURL knows only the wildcards that follow a slash, or stand alone. With any other, a permission merely counts as new.
func (p Permissions) allowURL(url, verb string) bool {
	const deepest = 8
	prefix := ""
	for _, segment := range strings.SplitAfterN(url, "/", deepest) {
		if p[permission{url: prefix + "*", verb: verb}] {
			return true
		}
		prefix += segment
	}
	return p[permission{url: url, verb: verb}]
}

// Rules groups the permissions into few rules, with the most dangerous first.
func (p Permissions) Rules() []plan.Rule {
	verbsOf := map[permission][]string{}
	for one := range p {
		verb := one.verb
		one.verb = ""
		verbsOf[one] = append(verbsOf[one], verb)
	}
	// From here on, the verb and then the name of a key are lists.
	namesOf := map[permission][]string{}
	for target, verbs := range verbsOf {
		name := target.name
		target.verb = joinSorted(verbs)
		if name != "" {
			target.name = "some"
		}
		namesOf[target] = append(namesOf[target], name)
	}
	type alike struct {
		group, names, verbs string
		isURL               bool
		risk                plan.Risk
	}
	targetsOf := map[alike][]string{}
	for target, names := range namesOf {
		key := alike{target.group, joinSorted(names), target.verb, target.url != "", riskOf(target)}
		targetsOf[key] = append(targetsOf[key], target.resource+target.url)
	}
	var rules []plan.Rule
	for key, targets := range targetsOf {
		rule := plan.Rule{Verbs: split(key.verbs), Group: key.group, Names: split(key.names), Risk: key.risk}
		if key.isURL {
			rule.URLs = split(joinSorted(targets))
		} else {
			rule.Resources = split(joinSorted(targets))
		}
		rules = append(rules, rule)
	}
	slices.SortFunc(rules, func(a, b plan.Rule) int {
		return cmp.Or(Danger(b)-Danger(a), cmp.Compare(a.Group, b.Group), slices.Compare(a.Resources, b.Resources),
			slices.Compare(a.URLs, b.URLs), slices.Compare(a.Names, b.Names), slices.Compare(a.Verbs, b.Verbs))
	})
	return rules
}

func joinSorted(words []string) string {
	slices.Sort(words)
	return strings.Join(words, separator)
}

func split(joined string) []string {
	if joined == "" {
		return nil
	}
	return strings.Split(joined, separator)
}
