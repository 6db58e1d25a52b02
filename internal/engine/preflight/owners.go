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
	k := newChecker(c, decisions)
	references, ofReferences, err := k.checkOwnerReferences(ctx, removals)
	if err != nil {
		return model.UnmanagedVerdicts{}, err
	}
	ofOrphans, err := k.checkOrphans(ctx)
	if err != nil {
		return model.UnmanagedVerdicts{}, err
	}
	ofDetached, err := k.checkDetached(ctx)
	return model.UnmanagedVerdicts{References: references, Findings: slices.Concat(ofReferences, ofOrphans, ofDetached)}, err
}

// checkOwnerReferences finds the owner references that name a version which goes, and tries to move them in a dry run.
func (k *checker) checkOwnerReferences(ctx context.Context, removals []versions.Removal) (model.References, plan.Findings, error) {
	if len(removals) == 0 {
		return model.References{}, nil, nil
	}
	survey := ownerrefs.Open(ctx, k.c, k.ReferenceMove(removals), func() {})
	if survey.Protects() {
		if err := survey.Search(ctx, func() {}); err != nil {
			return model.References{}, nil, err
		}
	}
	// The walk meets any other failure again. A right that is missing is reported with the other rights.
	var blocked tally.Objects
	err := kube.ForEach(ctx, survey.Objects, func(object catalog.Object) error {
		switch err := survey.Try(ctx, object); {
		case !survey.Vital(object):
		case kube.WebhookDown(err):
			blocked.Add(object.Ref(), err.Error())
		case ownerrefs.Refusal(err) && !kube.Unauthorised(err):
			survey.Refused(object, err)
		}
		return nil
	})
	references := model.References{Removals: survey.Counted(), Unlisted: survey.Untold(), Blocked: blocked.Count() > 0}
	findings := survey.Unchecked()
	if err != nil || k.MustFinish {
		return references, findings, err // All else can be rolled back before the walk stops at these.
	}
	severity := plan.Error
	early := k.Uninstalls || slices.ContainsFunc(removals, func(u versions.Removal) bool { return u.Early })
	if !early && k.webhooksMayChange {
		severity = plan.Unchecked // The writes will meet the new webhooks.
	}
	findings = slices.Concat(findings, survey.UnsearchedVolumes(), survey.Findings(severity))
	findings = append(findings, blocked.Finding(plan.Finding{Severity: plan.Unchecked, Code: code.StaleOwner,
		Summary: "the owner references of " + tally.Of(blocked.Count(), "object") + " cannot move until a webhook answers, or this run removes it"})...)
	return references, findings, nil
}
