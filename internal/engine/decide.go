package engine

import (
	"context"

	"dunnage.dev/dunnage/internal/observe"
	"dunnage.dev/dunnage/internal/planner"
	"dunnage.dev/dunnage/internal/preflight"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// decide alternates between reading the cluster and deciding, since each decision says what else has to be read.
func (r *Release) decide(ctx context.Context, s *work.State) ([]work.Task, error) {
	readSurroundings := observe.Surroundings(ctx, r.c, s, planner.Revises(s))
	if err := observe.Items(ctx, r.c, s); err != nil {
		return nil, err
	}
	if err := r.awaitDiscovery(ctx, s); err != nil {
		return nil, err
	}
	removesUnrecorded := s.Unrecorded && s.Operation == plan.OpDelete
	if s.Adopt || removesUnrecorded {
		if err := observe.Installers(ctx, r.c, s); err != nil {
			return nil, err
		}
	}
	planner.Decide(s)
	switch {
	case s.Operation == plan.OpForget:
		planner.DecideForget(s)
		return planner.Order(s), nil
	case removesUnrecorded:
		planner.ClaimUnrecorded(s)
	default:
		planner.DecideTakeover(s)
	}
	takesAway := planner.TakesAway(s)
	if s.Writes() || takesAway {
		if err := readSurroundings(); err != nil {
			return nil, err
		}
		planner.CheckNamespaces(s)
	}
	if takesAway {
		planner.Survey(s)
		if err := observe.Removal(ctx, r.c, s); err != nil {
			return nil, err
		}
		planner.DecideRemoval(s)
		planner.CheckSlips(s)
	}
	if err := preflight.Check(ctx, r.c, s); err != nil {
		return nil, err
	}
	planner.DropIdleWidening(s)
	return planner.Order(s), nil
}
