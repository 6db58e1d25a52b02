package rbac

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/plan"
)

// RisksBeyond returns the risky rules that allow something which the shown rules do not. It compares whether a rule is
// limited to named objects, but not their names: one of two plans may hide those.
func RisksBeyond(shown, rules []plan.Rule) (beyond []plan.Rule) {
	allowed, verbatim := Permissions{}, sets.New[string]()
	for _, rule := range shown {
		allowed.add(policyOf(rule))
		verbatim.Insert(rule.String()) // It may be too large to take apart.
	}
	for _, rule := range rules {
		if rule.Risk != "" && !verbatim.Has(rule.String()) && !allowed.allowAll(policyOf(rule)) {
			beyond = append(beyond, rule)
		}
	}
	return beyond
}

func (p Permissions) allowAll(rule rbacv1.PolicyRule) bool {
	asked := Permissions{}
	asked.add(rule)
	for one := range asked {
		if !p.allow(one) {
			return false
		}
	}
	return true
}

func policyOf(rule plan.Rule) rbacv1.PolicyRule {
	policy := rbacv1.PolicyRule{Verbs: rule.Verbs, APIGroups: []string{rule.Group}, Resources: rule.Resources, NonResourceURLs: rule.URLs}
	if len(rule.Names) > 0 {
		policy.ResourceNames = []string{"some"}
	}
	return policy
}
