package rbac_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/rbac"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func objects(manifests ...string) rbac.Objects {
	all := rbac.Objects{}
	for _, manifest := range manifests {
		object := fixture.Objects("{apiVersion: rbac.authorization.k8s.io/v1, " + manifest + "}")[0]
		all[bundle.Object{Unstructured: object}.Ref()] = object
	}
	return all
}

func role(name, verbs, resources string) string { return labelled(name, "", verbs, resources) }

func labelled(name, labels, verbs, resources string) string {
	return fmt.Sprintf(`kind: ClusterRole, metadata: {name: %s, labels: {%s}}, rules: [{apiGroups: [""], resources: [%s], verbs: [%s]}]`,
		name, labels, resources, verbs)
}

func aggregated(name, label string) string {
	return fmt.Sprintf(`kind: ClusterRole, metadata: {name: %s}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {%s}}]}`, name, label)
}

func binding(role string, users ...string) string {
	return fmt.Sprintf(`kind: ClusterRoleBinding, metadata: {name: b}, roleRef: {kind: ClusterRole, name: %s}, subjects: [{kind: User, name: %s}]`,
		role, strings.Join(users, "}, {kind: User, name: "))
}

func TestGains(t *testing.T) {
	const inShop = `kind: RoleBinding, metadata: {name: b, namespace: shop}, roleRef: {kind: ClusterRole, name: r},
		subjects: [{kind: User, name: ann}]`
	reader := role("r", "get", "pods")
	cluster := rbac.Cluster{Listed: true, Roles: objects(labelled("theirs", "to: ops", "get", "secrets"), aggregated("team", "to: team"))}
	for name, c := range map[string]struct {
		before, after rbac.Objects
		cluster       rbac.Cluster
		want          string
	}{
		"a new verb": {objects(reader, binding("r", "ann")), objects(role("r", "get, delete", "pods"), binding("r", "ann")), cluster,
			"[User ann] by [ClusterRole r]: [delete on pods]"},
		"a renamed role":    {objects(reader, binding("r", "ann")), objects(role("s", "get", "pods"), binding("s", "ann")), cluster, ""},
		"within a wildcard": {objects(role("r", `"*"`, "pods")), objects(role("r", "get, list", "pods")), cluster, ""},
		"a new subject": {objects(reader, binding("r", "ann")), objects(reader, binding("r", "ann", "bob", "cy")), cluster,
			"[User bob User cy] by [ClusterRole r]: [get on pods]"},
		"another roleRef": {objects(reader, binding("r", "ann")), objects(reader, binding("theirs", "ann")), cluster,
			"[User ann] by [ClusterRole theirs]: [get on secrets]"},
		"from a namespace to the cluster": {objects(reader, inShop), objects(reader, binding("r", "ann")), cluster,
			"[User ann] by [ClusterRole r]: [get on pods]"},
		"from the cluster to a namespace": {objects(reader, binding("r", "ann")), objects(reader, inShop), cluster, ""},
		"a label that aggregates":         {objects(reader), objects(labelled("r", "to: team", "get", "pods")), cluster, "[] by [ClusterRole team]: [get on pods]"},
		"a selector that aggregates": {objects(aggregated("r", "to: none"), binding("r", "ann")), objects(aggregated("r", "to: ops"), binding("r", "ann")),
			cluster, "[User ann] by [ClusterRole r]: [get on secrets]"},
		"a selector, with no list": {objects(aggregated("r", "to: none"), binding("r", "ann")), objects(aggregated("r", "to: ops"), binding("r", "ann")),
			rbac.Cluster{}, "[User ann] by [ClusterRole r]: [] and [ClusterRole r]"},
		"into view, with no list": {nil, objects(labelled("r", `rbac.authorization.k8s.io/aggregate-to-view: "true"`, "get", "pods")), rbac.Cluster{},
			"[] by [ClusterRole view]: [get on pods]"},
		"cluster-admin, with no list": {nil, objects(binding("cluster-admin", "ann")), rbac.Cluster{},
			"[User ann] by [ClusterRole cluster-admin]: [* on * in every API group]"},
		"a role that does not exist": {nil, objects(binding("later", "ann")), cluster, "[User ann] by [ClusterRole later]: [] and [ClusterRole later]"},
	} {
		var got []string
		for _, grant := range (rbac.Change{Before: c.before, After: c.after}).Gains(c.cluster) {
			got = append(got, strings.TrimSuffix(fmt.Sprintf("%v by %v: %v and %v", grant.Subjects, grant.Roles, grant.Rules, grant.Unread), " and []"))
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, strings.Join(got, "; "), c.want)
		}
	}
}

func TestTheMostDangerousRulesComeFirst(t *testing.T) {
	all := objects(`kind: ClusterRole, metadata: {name: r}, rules: [
		{apiGroups: [""], resources: [configmaps, secrets], verbs: [get]}, {apiGroups: [""], resources: [services], verbs: [delete]},
		{apiGroups: [apps], resources: ["*"], verbs: [list]}, {apiGroups: [""], resources: [users], resourceNames: [b, a], verbs: [impersonate]},
		{nonResourceURLs: [/metrics], verbs: [get]}, {apiGroups: ["*"], resources: ["*"], verbs: [watch]}]`)
	var got []string
	for _, rule := range (rbac.Change{After: all}).Gains(rbac.Cluster{})[0].Rules {
		got = append(got, fmt.Sprintf("%s [%s]", rule, rule.Risk))
	}
	want := []string{"watch on * in every API group [wildcard]", "impersonate on users, named a, b [escalation]", "list on * in apps [wildcard]",
		"get on secrets [sensitive]", "delete on services []", "get on /metrics []", "get on configmaps []"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestAHugeRuleIsNotMultipliedOut(t *testing.T) {
	words := []any{"escalate"}
	for i := range 2000 {
		words = append(words, fmt.Sprint("w", i))
	}
	rules := rbac.Parse([]any{map[string]any{"apiGroups": words, "resources": words, "resourceNames": words, "verbs": words}}).Rules()
	if len(rules) != 1 || len(rules[0].Resources) != len(words) || rules[0].Risk != plan.RiskEscalation {
		t.Errorf("got %.300v", rules)
	}
}
