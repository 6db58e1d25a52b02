package engine

import (
	"context"
	"errors"
	"time"

	"dunnage.dev/dunnage/internal/engine/approval"
	"dunnage.dev/dunnage/plan"
)

func (n *run) carryOut(ctx context.Context, goal Goal) error {
	var confirmed *plan.Plan
	p, l, err := n.commit(ctx, goal, func(p *prepared) error {
		n.result.Plan, n.result.Revision = p.shown, p.shown.From
		if p.shown.Findings.Refused() {
			return ErrRefused
		}
		if !p.shown.HasChanges() {
			return errNoChanges
		}
		if n.Confirm != nil && !approval.Covers(confirmed, p.shown) {
			asked := time.Now()
			if err := n.Confirm(ctx, p.shown); err != nil {
				return err
			}
			confirmed = p.shown
			if time.Since(asked) > freshness {
				return errReplan
			}
		}
		// A permit for any object covers only those that the user has seen.
		p.plan = p.plan.WithPermits(permitsOf(p))
		n.aim = string(p.Operation) + "/" + p.Digest
		return nil
	})
	switch {
	case errors.Is(err, errNoChanges):
		n.recordInputs(ctx, p)
		n.collectLeftovers(ctx, goal, p.Record)
		return n.onlyWait(ctx, p)
	case err != nil:
		return err
	}
	goal.Allow = p.plan.Allow
	if l != nil && l.rec.Latest().Manifest.Key() != "" {
		// Backups show a hash of this, and the bundle's digest would confirm a guess at an encrypted value.
		n.aim = string(p.Operation) + "/" + string(l.rec.Latest().Manifest)
	}
	return n.walkOrGoBack(ctx, goal, p, l)
}

func permitsOf(p *prepared) []plan.Permit {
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
