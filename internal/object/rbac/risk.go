package rbac

import (
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// riskOf judges a permission whose fields may be lists.
func riskOf(p permission) plan.Risk {
	switch {
	case hasAny(p.verb, "escalate", "bind", "impersonate"):
		return plan.RiskEscalation
	case strings.Contains(p.group+p.resource+p.url+p.verb, "*"):
		return plan.RiskWildcard
	case isSensitive(p):
		return plan.RiskSensitive
	}
	return ""
}

// isSensitive reports whether a permission is a known way to get others, such as by reading a token or by running a Pod
// under another ServiceAccount.
func isSensitive(p permission) bool {
	writes := hasAny(p.verb, "create", "update", "patch")
	switch p.group {
	case "":
		isAccess := hasAny(p.resource, "serviceaccounts/token", "pods/exec", "pods/attach", "pods/ephemeralcontainers", "nodes/proxy")
		readsSecrets := hasAny(p.resource, "secrets") && hasAny(p.verb, "get", "list", "watch")
		writesWaysIn := writes && hasAny(p.resource, "secrets", "pods", "replicationcontrollers", "persistentvolumes")
		return isAccess || readsSecrets || writesWaysIn
	case "apps", "batch":
		return writes && hasAny(p.resource, "deployments", "statefulsets", "daemonsets", "replicasets", "jobs", "cronjobs")
	case meta.RBAC, meta.Admission, meta.Extensions, meta.Aggregation:
		return writes || hasAny(p.verb, "delete", "deletecollection")
	case "certificates.k8s.io":
		return hasAny(p.verb, "approve", "sign")
	}
	return strings.Contains(p.group, separator) // The rule was too large to take apart.
}

func hasAny(joined string, words ...string) bool {
	return slices.ContainsFunc(split(joined), func(word string) bool { return slices.Contains(words, word) })
}

// Danger ranks a rule. It is zero for one that only reads ordinary resources.
func Danger(rule plan.Rule) int {
	reachesEverything := rule.Group == "*" && slices.Contains(rule.Resources, "*")
	changes := func(verb string) bool { return !slices.Contains([]string{"get", "list", "watch"}, verb) }
	switch {
	case reachesEverything:
		return 5
	case rule.Risk == plan.RiskEscalation:
		return 4
	case rule.Risk == plan.RiskWildcard:
		return 3
	case rule.Risk == plan.RiskSensitive:
		return 2
	case slices.ContainsFunc(rule.Verbs, changes):
		return 1
	}
	return 0
}
