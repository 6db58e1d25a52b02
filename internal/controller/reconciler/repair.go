package reconciler

import (
	"context"
	"errors"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/plan"
)

// repair holds the release at its last good revision, while the one that its object asks for cannot be had.
func (p *pass) repair(ctx context.Context, s State) (passing bool, err error) {
	revision, wanted := p.repairTarget(s)
	if !wanted {
		return false, nil
	}
	given := p.Options
	options := dunnage.Options{Timeout: given.Timeout, NoWait: true, NoRollback: true, NoHooks: given.NoHooks}
	r := p.follow(ctx, &options, "", "")
	result, err := p.library.Rollback(ctx, p.Release, revision, options)
	switch r.end(ctx, result); {
	case err == nil, r.waitsOnly:
		return false, nil
	case errors.Is(err, dunnage.ErrRefused):
		return mayPass(result.Plan.Findings), errors.New(summary(result.Plan.Findings))
	}
	return !r.walked, err
}

// repairTarget gives revision zero for the way back from a first install.
func (p *pass) repairTarget(s State) (revision int, wanted bool) {
	if !p.read || !p.ours() || p.applied != nil && s.Reason == v1.ReasonRefused {
		return 0, false // In the last case, it was the repair that was refused.
	}
	latest, good := p.rec.Latest(), p.rec.LastGood(p.rec.Next())
	if good != nil && latest.Digest == good.Digest {
		// One that has failed would make a revision at each try.
		return good.Number, latest.State != plan.Failed || p.causes&drifted != 0
	}
	// A run has stopped part way. It is undone only once it is certain that no run will finish it.
	abandoned := s.Reason == v1.ReasonWentBack || good != nil && s.Stalled && s.Reason != v1.ReasonFailed && !mayPass(s.Findings)
	if good != nil {
		revision = good.Number
	}
	return revision, abandoned && !p.Options.NoRollback
}
