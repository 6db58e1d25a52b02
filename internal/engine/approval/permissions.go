package approval

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/rbac"
	"dunnage.dev/dunnage/plan"
)

// unapprovedRisks finds the subjects that would gain a kind of dangerous permission which the approved plan did not show for them.
// The bundle is the same, so someone has widened a role outside the release that it binds. Ordinary rules are not compared:
// operators add those to aggregated roles all the time.
func unapprovedRisks(approved, now *plan.Effects) (details []string) {
	if approved == nil || now == nil {
		return nil
	}
	// Grants are matched by role, since one of the two plans may hide a subject's name.
	type gain struct {
		role      bundle.Ref
		namespace string
		danger    int
	}
	shown, unread := sets.New[gain](), sets.New[bundle.Ref]()
	for _, grant := range approved.Permissions {
		unread.Insert(grant.Unread...)
		for _, role := range grant.Roles {
			for _, rule := range grant.Rules {
				shown.Insert(gain{role, grant.Namespace, rbac.Danger(rule)})
			}
		}
	}
	for _, grant := range now.Permissions {
		for _, rule := range grant.Rules {
			wasShown := func(role bundle.Ref) bool {
				return unread.Has(role) || shown.Has(gain{role, grant.Namespace, rbac.Danger(rule)})
			}
			if len(grant.Subjects) > 0 && rule.Risk != "" && !slices.ContainsFunc(grant.Roles, wasShown) {
				details = append(details, fmt.Sprintf("not shown: %s gains %s", grant.Subjects[0], rule))
			}
		}
	}
	return details
}
