package approval

import (
	"fmt"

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
	type gain struct {
		subject   bundle.Ref
		namespace string
		danger    int
	}
	const unknown = -1
	shown := sets.New[gain]()
	for _, grant := range approved.Permissions {
		for _, subject := range grant.Subjects {
			if len(grant.Unread) > 0 {
				shown.Insert(gain{subject, grant.Namespace, unknown})
			}
			for _, rule := range grant.Rules {
				shown.Insert(gain{subject, grant.Namespace, rbac.Danger(rule)})
			}
		}
	}
	for _, grant := range now.Permissions {
		for _, subject := range grant.Subjects {
			for _, rule := range grant.Rules {
				if rule.Risk != "" && !shown.HasAny(gain{subject, grant.Namespace, rbac.Danger(rule)}, gain{subject, grant.Namespace, unknown}) {
					details = append(details, fmt.Sprintf("not shown: %s gains %s", subject, rule))
				}
			}
		}
	}
	return details
}
