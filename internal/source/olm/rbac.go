package olm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/meta"
)

const (
	rbacVersion    = meta.RBAC + "/v1"
	defaultAccount = "default"
)

// addRBAC makes the ServiceAccounts, roles and bindings. Their names, unlike OLM's,
// contain no version: an upgrade changes a role in place.
func (in *install) addRBAC() error {
	install := in.spec.Install.Spec
	in.eachAccount("permissions", install.Permissions, func(from, account string, rules []any) {
		name := fmt.Sprintf("%s:%s:%s", in.Package, in.namespace, account)
		if len(in.watch) == 0 {
			rules = append(rules, fields{"apiGroups": list(""), "resources": list("namespaces"), "verbs": list("get", "list", "watch")})
			in.grant(from, "", name, account, rules)
			return
		}
		// The operator also needs its own namespace, for its leader election Lease.
		for _, namespace := range sets.List(sets.New(in.watch...).Insert(in.namespace)) {
			in.grant(from, namespace, name, account, rules)
		}
	})
	in.eachAccount("clusterPermissions", install.ClusterPermissions, func(from, account string, rules []any) {
		in.grant(from, "", fmt.Sprintf("%s:%s:%s:cluster", in.Package, in.namespace, account), account, rules)
	})
	for i, d := range install.Deployments {
		in.addAccount(fmt.Sprintf("spec.install.spec.deployments[%d]", i), d.account())
	}
	return nil
}

func (d deployment) account() string {
	name, _, _ := unstructured.NestedString(d.Spec, "template", "spec", "serviceAccountName")
	old, _, _ := unstructured.NestedString(d.Spec, "template", "spec", "serviceAccount")
	return cmp.Or(name, old, defaultAccount)
}

// eachAccount adds each account of a list, and calls grant with all of its rules.
func (in *install) eachAccount(field string, permissions []permission, grant func(from, account string, rules []any)) {
	from, rules := map[string]string{}, map[string][]any{}
	for i, p := range permissions {
		account := cmp.Or(p.Account, defaultAccount)
		from[account] = cmp.Or(from[account], fmt.Sprintf("spec.install.spec.%s[%d]", field, i))
		rules[account] = append(rules[account], p.Rules...)
	}
	for _, account := range slices.Sorted(maps.Keys(from)) {
		in.addAccount(from[account], account)
		grant(from[account], account, rules[account])
	}
}

func (in *install) addAccount(from, name string) {
	if name != defaultAccount && in.index(bundle.Ref{Kind: "ServiceAccount", Namespace: in.namespace, Name: name}) < 0 {
		in.add(from, "v1", "ServiceAccount", in.namespace, name, fields{})
	}
}

// grant makes a role and its binding, in a namespace or for the cluster.
func (in *install) grant(from, namespace, name, account string, rules []any) {
	in.add(from, rbacVersion, roleKind(namespace), namespace, name, fields{"rules": rules})
	in.bind(from, namespace, name, account, name)
}

func (in *install) bind(from, namespace, name, account, role string) {
	in.add(from, rbacVersion, roleKind(namespace)+"Binding", namespace, name, fields{
		"roleRef":  fields{"apiGroup": meta.RBAC, "kind": roleKind(namespace), "name": role},
		"subjects": []any{fields{"kind": "ServiceAccount", "namespace": in.namespace, "name": account}},
	})
}

func roleKind(namespace string) string {
	if namespace == "" {
		return "ClusterRole"
	}
	return "Role"
}
