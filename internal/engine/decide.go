package engine

import (
	"cmp"
	"context"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/preflight"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// decide alternates between reading the cluster and deciding, since each decision says what else has to be read.
func (r *Release) decide(ctx context.Context, s *work.State) ([]work.Task, error) {
	readSurroundings := observe.Surroundings(ctx, r.c, s, planner.Revises(s))
	if err := observe.Items(ctx, r.c, s); err != nil {
		return nil, err
	}
	planner.LearnLiveSecrets(s)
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
		if err := readSurroundings(); err != nil {
			return nil, err
		}
		return planner.Order(s), nil
	case removesUnrecorded:
		planner.ClaimUnrecorded(s)
	default:
		planner.DecideTakeover(s)
	}
	takesAway := planner.TakesAway(s)
	if s.Writes() || takesAway || planner.Revises(s) {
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
	if err := r.findImpact(ctx, s); err != nil {
		return nil, err
	}
	planner.CheckLeavingNamespaces(s)
	return planner.Order(s), nil
}

// findImpact works out what the run destroys, and what goes with that. A run that destroys nothing makes no request here.
func (r *Release) findImpact(ctx context.Context, s *work.State) (err error) {
	if err := r.keepUsedClaims(ctx, s); err != nil {
		return err
	}
	request := planner.Destruction(s)
	survey, err := observe.Survey(ctx, r.c, s.Catalog, request, request.Targets)
	if err != nil {
		return err
	}
	if err := r.keepSecretsOfClaims(ctx, s, impact.Assess(request, survey)); err != nil {
		return err
	}
	s.Destruction, s.Impact = planner.DecideImpact(s, planner.Destruction(s), survey) // What is kept is no target any more.
	return nil
}

// keepSecretsOfClaims keeps the means to read the PersistentVolumeClaims that this run leaves behind, or an earlier one has.
func (r *Release) keepSecretsOfClaims(ctx context.Context, s *work.State, a impact.Assessment) error {
	left := planner.ClaimsLeftNow(s, a)
	if len(left) > 0 {
		last, _, err := r.remainsOf(ctx, s.Record.LastStored())
		if err != nil {
			return err
		}
		planner.FindSecretsOfClaims(s, left, cmp.Or(s.Previous, last))
	}
	earlier := planner.ClaimsLeftEarlier(s, a)
	gone, err := observe.GoneClaims(ctx, r.c, earlier)
	if err != nil {
		return err
	}
	earlier = slices.DeleteFunc(earlier, func(claim record.LeftClaim) bool { return gone.Has(claim.Ref) })
	planner.KeepSecretsOfClaims(s, slices.Concat(earlier, left))
	planner.RememberClaims(s, left, gone)
	return nil
}

// keepUsedClaims serves the automatic rollback, which deletes a new PersistentVolumeClaim only if nothing can have written to it.
func (r *Release) keepUsedClaims(ctx context.Context, s *work.State) error {
	namespaces := planner.NamespacesOfNewClaims(s)
	if len(namespaces) == 0 {
		return nil
	}
	failed, bundleErr := r.bundleOf(ctx, s.Record.Find(s.Undoing))
	mounted, podsErr := observe.MountedClaims(ctx, r.c, namespaces)
	planner.KeepUsedClaims(s, func(claim bundle.Ref) bool {
		cannotTell := bundleErr != nil || podsErr != nil
		return cannotTell || mounted.Has(claim) || planner.Mentions(failed, claim)
	})
	return context.Cause(ctx)
}
