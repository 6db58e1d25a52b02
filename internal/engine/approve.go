package engine

import (
	"context"
	"time"

	"dunnage.dev/dunnage/internal/engine/approval"
	"dunnage.dev/dunnage/plan"
)

// freshness is how long a plan may wait for its confirmation before the run plans again.
const freshness = 2 * time.Second

// approver returns nil if a plan may be carried out, and errReplan if it has to be made again first.
type approver func(context.Context, *prepared) error

// approve is the approver of the change that the user has asked for. The user is asked again only if a new plan goes beyond the last.
func (r *run) approve(ctx context.Context, p *prepared) error {
	r.result.Plan, r.result.Revision = p.shown, p.shown.From
	if p.shown.Findings.Refused() {
		return ErrRefused
	}
	if !p.shown.HasChanges() {
		return errNoChanges
	}
	if r.Confirm != nil && !approval.Covers(r.confirmed, p.shown) {
		asked := time.Now()
		if err := r.Confirm(ctx, p.shown); err != nil {
			return err
		}
		r.confirmed = p.shown
		if time.Since(asked) > freshness {
			return errReplan
		}
	}
	p.plan = p.plan.WithPermits(shownPermits(p))
	return nil
}

// shownPermits narrows each --allow that names no object to the objects that the plan has shown to the user.
func shownPermits(p *prepared) []plan.Permit {
	var permits []plan.Permit
	for _, permit := range p.Allow {
		if permit.Object != "" {
			permits = append(permits, permit)
			continue
		}
		for _, f := range p.shown.Findings {
			if f.Severity == plan.Accepted && f.Code == permit.Code {
				permits = append(permits, plan.Permit{Code: f.Code, Object: f.Ref.Namespace + "/" + f.Ref.Name})
			}
		}
	}
	return permits
}
