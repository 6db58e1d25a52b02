package preflight

import (
	"context"
	"slices"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/planner"
	"dunnage.dev/dunnage/internal/repoint"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// checkOwners finds the owner references that name a version which goes, and tries to move them in a dry run.
func (k *checker) checkOwners(ctx context.Context) error {
	if k.Unserved = planner.Unservings(k.State); len(k.Unserved) == 0 {
		return nil
	}
	survey, err := repoint.Find(ctx, k.c, k.Unserved, func() {})
	if err != nil {
		return err
	}
	if survey.Count(); k.GoingBack() {
		return nil // Nothing here would stop it, and its walk tells of what it could not move.
	}
	// The walk meets any other failure again. A right that is missing is reported with the other rights.
	err = cluster.ForEach(ctx, survey.Objects, func(object work.Resident) error {
		if err := survey.Try(ctx, object); repoint.Refusal(err) && !cluster.Unauthorised(err) {
			survey.Refused(object, err)
		}
		return nil
	})
	severity := plan.Error
	if slices.ContainsFunc(k.chain.Webhooks, k.inFlux) && !slices.ContainsFunc(k.Unserved, func(u *work.Unserving) bool { return u.Early }) && k.Operation != plan.OpDelete {
		severity = plan.Unchecked // The writes will meet the new webhooks.
	}
	k.Findings = slices.Concat(k.Findings, survey.Findings(severity), survey.Unchecked())
	return err
}
