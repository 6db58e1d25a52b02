package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"dunnage.dev/dunnage/plan"
)

func (n *run) carryOut(ctx context.Context, goal Goal) error {
	var confirmed []string
	p, l, err := n.commit(ctx, goal, func(p *prepared) error {
		if n.result.Plan, n.result.Revision = p.plan, p.plan.From; p.plan.Findings.Refused() {
			return ErrRefused
		}
		if !p.plan.HasChanges() {
			return errNoChanges
		}
		if n.Confirm != nil && !slices.Equal(confirmed, signature(p.plan)) {
			asked := time.Now()
			if err := n.Confirm(ctx, p.plan); err != nil {
				return err
			}
			if confirmed = signature(p.plan); time.Since(asked) > freshness {
				return errReplan
			}
		}
		// A permit for any object covers only those that the user has seen.
		p.Allow, n.aim = permitsOf(p), string(p.Operation)+"/"+p.Digest
		return nil
	})
	switch {
	case errors.Is(err, errNoChanges):
		n.collectLeftovers(ctx, goal, p.Record)
		return n.onlyWait(ctx, p)
	case err != nil:
		return err
	}
	goal.Allow = p.Allow
	return n.walkOrGoBack(ctx, goal, p, l)
}

// signature tells whether two plans ask the same of the user.
func signature(p *plan.Plan) []string {
	lines := []string{string(p.Operation)}
	for _, step := range p.Steps {
		if step.Action.Writes() {
			lines = append(lines, fmt.Sprint(step.ID, step.Action, step.Changes))
		}
	}
	for _, f := range p.Findings {
		if f.Severity == plan.Accepted {
			lines = append(lines, fmt.Sprint(f.Code, f.Ref, f.Affected))
		}
	}
	slices.Sort(lines)
	return lines
}

func permitsOf(p *prepared) []plan.Permit {
	var permits []plan.Permit
	for _, permit := range p.Allow {
		if permit.Object != "" {
			permits = append(permits, permit)
			continue
		}
		for _, f := range p.plan.Findings {
			if f.Severity == plan.Accepted && f.Code == permit.Code {
				permits = append(permits, plan.Permit{Code: f.Code, Object: f.Ref.Namespace + "/" + f.Ref.Name})
			}
		}
	}
	return permits
}
