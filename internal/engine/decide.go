package engine

import (
	"cmp"
	"context"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/preflight"
)

// decide alternates between reading the cluster and deciding, since each decision says what else has to be read.
func (r *Release) decide(ctx context.Context, desired *model.Desired) (*model.Decisions, error) {
	if len(desired.Items) == 0 && desired.Findings.Refused() {
		return planner.Decide(desired, &model.Observed{}), nil // The source is empty, so there is nothing to read.
	}
	readSurroundings := observe.Surroundings(ctx, r.c, desired)
	observed, err := observe.Read(ctx, r.c, desired)
	if err != nil {
		return nil, err
	}
	learnLiveSecrets(desired.Secrets, observed)
	if err := r.awaitDiscovery(ctx, desired, observed); err != nil {
		return nil, err
	}
	decisions := planner.Decide(desired, observed)

	takesAway := planner.TakesAway(decisions)
	if decisions.Writes() || decisions.Revises() || takesAway {
		surroundings, err := readSurroundings(decisions)
		if err != nil {
			return nil, err
		}
		decisions = planner.Surround(decisions, surroundings)
	}
	if decisions.HandsOver {
		return decisions, nil // It only takes labels off, which needs no dry run and destroys nothing.
	}
	if takesAway {
		if decisions, err = r.decideRemoval(ctx, decisions); err != nil {
			return nil, err
		}
	}
	if decisions, err = r.check(ctx, decisions); err != nil {
		return nil, err
	}
	return r.decideImpact(ctx, decisions)
}

// decideRemoval takes two rounds of reading: the cluster's CRDs say which kinds are at stake, and then those are listed.
func (r *Release) decideRemoval(ctx context.Context, decisions *model.Decisions) (*model.Decisions, error) {
	decisions = planner.BeginRemoval(decisions)
	crds, err := observe.ClusterCRDs(ctx, r.c, decisions)
	if err != nil {
		return nil, err
	}
	atStake, err := observe.AtStake(ctx, r.c, decisions, crds, planner.CRDsAtStake(decisions, crds))
	if err != nil {
		return nil, err
	}
	return planner.DecideRemoval(decisions, atStake), nil
}

// check asks the API server about the writes before any is made. Each check judges the decisions as the one before has left them.
func (r *Release) check(ctx context.Context, decisions *model.Decisions) (*model.Decisions, error) {
	verdicts, err := preflight.DryRun(ctx, r.c, decisions)
	if err != nil {
		return nil, err
	}
	decisions = planner.AcceptVerdicts(decisions, verdicts)

	// There is a second round only if an automatic rollback has chosen to keep a CRD wide.
	for slices.ContainsFunc(decisions.Items, (*model.Item).NeedsScan) {
		scans, err := preflight.Scan(ctx, r.c, decisions)
		if err != nil {
			return nil, err
		}
		if decisions, err = planner.AcceptScans(decisions, scans); err != nil {
			return nil, err
		}
	}

	unmanaged, err := preflight.CheckUnmanaged(ctx, r.c, decisions, planner.RemovedVersions(decisions))
	if err != nil {
		return nil, err
	}
	return planner.AcceptUnmanaged(decisions, unmanaged), nil
}

// decideImpact works out what the run destroys, and what goes with that. A run that destroys nothing makes no request here.
func (r *Release) decideImpact(ctx context.Context, decisions *model.Decisions) (*model.Decisions, error) {
	decisions, err := r.keepUsedClaims(ctx, decisions)
	if err != nil {
		return nil, err
	}
	destruction := planner.Destruction(decisions)
	survey, err := observe.Survey(ctx, r.c, decisions.Catalog, destruction, destruction.Targets)
	if err != nil {
		return nil, err
	}
	claims, err := r.findLeftClaims(ctx, decisions, impact.Assess(destruction, survey))
	if err != nil {
		return nil, err
	}
	return planner.DecideImpact(planner.KeepSecretsOfClaims(decisions, claims), survey), nil
}

// keepUsedClaims serves the automatic rollback, which deletes a new PersistentVolumeClaim only if nothing can have written to it.
func (r *Release) keepUsedClaims(ctx context.Context, decisions *model.Decisions) (*model.Decisions, error) {
	namespaces := planner.NamespacesOfNewClaims(decisions)
	if len(namespaces) == 0 {
		return decisions, nil
	}
	failed, bundleErr := r.bundleOf(ctx, decisions.Record.Find(decisions.FailedRevision))
	mounted, podsErr := observe.MountedClaims(ctx, r.c, namespaces)
	cannotTell := bundleErr != nil || podsErr != nil
	mayBeMounted := func(claim bundle.Ref) bool {
		return cannotTell || mounted.Has(claim) || planner.Mentions(failed, claim)
	}
	return planner.KeepUsedClaims(decisions, mayBeMounted), context.Cause(ctx)
}

// findLeftClaims finds the PersistentVolumeClaims that this run leaves behind, or an earlier one has.
func (r *Release) findLeftClaims(ctx context.Context, decisions *model.Decisions, goes impact.Assessment) (planner.LeftClaims, error) {
	claims := planner.LeftClaims{Now: planner.ClaimsLeftNow(decisions, goes), Earlier: planner.ClaimsLeftEarlier(decisions, goes)}
	if len(claims.Now) > 0 {
		last, _, err := r.remainsOf(ctx, decisions.Record.LastStored())
		if err != nil {
			return claims, err
		}
		claims.Last = cmp.Or(decisions.Previous, last)
	}
	gone, err := observe.GoneClaims(ctx, r.c, claims.Earlier)
	claims.Gone = gone
	return claims, err
}
