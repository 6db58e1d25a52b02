package approval

import (
	"fmt"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/rbac"
	"dunnage.dev/dunnage/plan"
)

// unapprovedRisks finds the subjects that would gain a dangerous permission which the approved plan did not show for them.
// The bundle is the same, so someone has widened a role outside the release that it binds. Ordinary rules are not compared:
// operators add those to aggregated roles all the time.
func unapprovedRisks(approved, now *plan.Effects) (details []string) {
	if approved == nil || now == nil {
		return nil
	}
	for _, grant := range now.Permissions {
		shown, known := shownRules(approved, grant)
		if len(grant.Subjects) == 0 || !known {
			continue
		}
		for _, rule := range rbac.RisksBeyond(shown, grant.Rules) {
			details = append(details, fmt.Sprintf("not shown: %s gains %s", grant.Subjects[0], rule))
		}
	}
	return details
}

// shownRules returns what the approved plan showed of a grant's roles, and reports whether it could read all of them.
// Grants are matched by role, since one of the two plans may hide a subject's name.
func shownRules(approved *plan.Effects, grant plan.Grant) (rules []plan.Rule, known bool) {
	isGranted := func(role bundle.Ref) bool { return slices.Contains(grant.Roles, role) }
	for _, shown := range approved.Permissions {
		if slices.ContainsFunc(shown.Unread, isGranted) {
			return nil, false
		}
		if shown.Namespace == grant.Namespace && slices.ContainsFunc(shown.Roles, isGranted) {
			rules = append(rules, shown.Rules...)
		}
	}
	return rules, true
}
