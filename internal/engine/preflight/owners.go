package preflight

import (
	"context"
	"slices"

	"dunnage.dev/dunnage/internal/crd/ownerrefs"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// checkOwners finds the owner references that name a version which goes, and tries to move them in a dry run.
func (k *checker) checkOwners(ctx context.Context) error {
	k.Owners.Kinds = planner.Unservings(k.State)
	survey := ownerrefs.Open(ctx, k.c, k.State, k.Owners.Kinds, func() {})
	if survey.Protects() {
		if err := survey.Search(ctx, func() {}); err != nil {
			return err
		}
	}
	survey.Count()
	// The walk meets any other failure again. A right that is missing is reported with the other rights.
	var blocked tally.Objects
	err := kube.ForEach(ctx, survey.Objects, func(object work.Resident) error {
		switch err := survey.Try(ctx, object); {
		case !survey.Vital(object):
		case kube.WebhookDown(err):
			blocked.Add(object.Ref(), err.Error())
		case ownerrefs.Refusal(err) && !kube.Unauthorised(err):
			survey.Refused(object, err)
		}
		return nil
	})
	k.Owners.Blocked, k.Findings = blocked.Count() > 0, append(k.Findings, survey.Unchecked()...)
	if err != nil || k.GoingBack() {
		return err // All else can go back before the walk stops at these.
	}
	severity := plan.Error
	early := k.Operation == plan.OpDelete || slices.ContainsFunc(k.Owners.Kinds, func(u *work.Unserving) bool { return u.Early })
	if !early && slices.ContainsFunc(k.chain.Webhooks, k.inFlux) {
		severity = plan.Unchecked // The writes will meet the new webhooks.
	}
	k.Findings = slices.Concat(k.Findings, survey.UnsearchedVolumes(), survey.Findings(severity))
	k.Findings = append(k.Findings, blocked.Finding(plan.Finding{Severity: plan.Unchecked, Code: code.StaleOwner,
		Summary: "the owner references of " + tally.Of(blocked.Count(), "object") + " cannot move until a webhook answers, or this run removes it"})...)
	return nil
}
