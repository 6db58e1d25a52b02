package preflight

import (
	"context"
	"slices"

	"dunnage.dev/dunnage/internal/crd/ownerrefs"
	"dunnage.dev/dunnage/internal/crd/versions"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/plan"
)

// CheckUnmanaged tries the writes to objects that the release does not manage: the move of
// owner references off some versions, orphaning, and the rewrite for a CRD that loses its conversion webhook.
func CheckUnmanaged(
	ctx context.Context, c *kube.Cluster, decisions *model.Decisions, removals []versions.Removal,
) (model.UnmanagedVerdicts, error) {
	checks := newChecker(c, decisions)
	references, ofReferences, err := checks.checkOwnerReferences(ctx, removals)
	if err != nil {
		return model.UnmanagedVerdicts{}, err
	}
	ofOrphans, err := checks.checkOrphans(ctx)
	if err != nil {
		return model.UnmanagedVerdicts{}, err
	}
	ofDetached, err := checks.checkDetached(ctx)
	return model.UnmanagedVerdicts{References: references, Findings: slices.Concat(ofReferences, ofOrphans, ofDetached)}, err
}

// checkOwnerReferences finds the owner references that name a version which stops being served,
// and tries to move them in a dry run.
func (c *checker) checkOwnerReferences(ctx context.Context, removals []versions.Removal) (model.References, plan.Findings, error) {
	if len(removals) == 0 {
		return model.References{}, nil, nil
	}
	survey := ownerrefs.Open(ctx, c.cluster, c.ReferenceMove(removals), func() {})
	if survey.Protects() {
		if err := survey.Search(ctx, func() {}); err != nil {
			return model.References{}, nil, err
		}
	}
	// Any other failure may be transient, and is left to the walk. A missing permission is reported with the other permissions.
	var blocked tally.Objects
	err := kube.ForEach(ctx, survey.Objects, func(object catalog.Object) error {
		err := survey.Try(ctx, object)
		switch {
		case !survey.Vital(object):
			// The run may go on even if this object's references stay as they are.
		case kube.WebhookDown(err):
			blocked.Add(object.Ref(), err.Error())
		case ownerrefs.Refusal(err) && !kube.ForbiddenByRBAC(err):
			survey.Refused(object, err)
		}
		return nil
	})
	references := model.References{Removals: survey.Counted(), Unlisted: survey.Untold(), Blocked: blocked.Count() > 0}
	findings := survey.Unchecked()
	if err != nil || c.MustFinish {
		return references, findings, err // A rollback is not refused: it undoes all else before it stops at these objects.
	}
	severity := plan.Error
	early := c.Uninstalls || slices.ContainsFunc(removals, func(u versions.Removal) bool { return u.Early })
	if !early && c.webhooksMayChange {
		severity = plan.Unchecked // The writes will meet the new webhooks.
	}
	findings = slices.Concat(findings, survey.UnsearchedVolumes(), survey.Findings(severity))
	summary := "the owner references of " + tally.Of(blocked.Count(), "object") +
		" cannot move until a webhook answers, or this run removes it"
	findings = append(findings, blocked.Finding(plan.Finding{Severity: plan.Unchecked, Code: code.StaleOwner, Summary: summary})...)
	return references, findings, nil
}
