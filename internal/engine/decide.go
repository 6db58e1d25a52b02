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
	readSurroundings := observe.PrefetchSurroundings(ctx, r.cluster, desired)
	observed, err := observe.Read(ctx, r.cluster, desired)
	if err != nil {
		return nil, err
	}
	learnLiveSecrets(desired.Secrets, observed)
	if err := r.awaitDiscovery(ctx, desired, observed); err != nil {
		return nil, err
	}
	if observed.Earlier, err = r.earlierForms(ctx, desired, observed); err != nil {
		return nil, err
	}
	decisions := planner.Decide(desired, observed)

	takesAway := planner.TakesAway(decisions)
	if decisions.Writes() || decisions.Revises() || takesAway {
		surroundings, err := readSurroundings(decisions)
		if err != nil {
			return nil, err
		}
		decisions = planner.AcceptSurroundings(decisions, surroundings)
	}
	if decisions.HandsOver {
		return decisions, nil // A forget only takes labels off, which needs no dry run and destroys nothing.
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
	crds, err := observe.ClusterCRDs(ctx, r.cluster, decisions)
	if err != nil {
		return nil, err
	}
	atStake, err := observe.AtStake(ctx, r.cluster, decisions, crds, planner.CRDsAtStake(decisions, crds))
	if err != nil {
		return nil, err
	}
	return planner.DecideRemoval(decisions, atStake), nil
}

// check asks the API server about the writes before any is made. Each check judges the decisions as the one before has left them.
func (r *Release) check(ctx context.Context, decisions *model.Decisions) (*model.Decisions, error) {
	verdicts, err := preflight.DryRun(ctx, r.cluster, decisions, r.acceptedCRDs)
	if err != nil {
		return nil, err
	}
	if decisions.InStack {
		r.acceptedCRDs = verdicts.AcceptedCRDs
	}
	decisions = planner.AcceptVerdicts(decisions, verdicts)

	// There is a second round only if an automatic rollback has chosen to keep a CRD wide.
	for slices.ContainsFunc(decisions.Items, (*model.Item).NeedsScan) {
		scans, err := preflight.Scan(ctx, r.cluster, decisions)
		if err != nil {
			return nil, err
		}
		if decisions, err = planner.AcceptScans(decisions, scans); err != nil {
			return nil, err
		}
	}

	unmanaged, err := preflight.CheckUnmanaged(ctx, r.cluster, decisions, planner.RemovedVersions(decisions))
	if err != nil {
		return nil, err
	}
	return planner.AcceptUnmanaged(decisions, unmanaged), nil
}

// decideImpact works out what the run destroys, and what Kubernetes then deletes too.
// A run that destroys nothing makes no request here.
func (r *Release) decideImpact(ctx context.Context, decisions *model.Decisions) (*model.Decisions, error) {
	decisions, err := r.keepUsedPVCs(ctx, decisions)
	if err != nil {
		return nil, err
	}
	destruction := planner.Destruction(decisions)
	survey, err := observe.Survey(ctx, r.cluster, decisions.Catalog, destruction, destruction.Targets)
	if err != nil {
		return nil, err
	}
	pvcs, err := r.findRetainedPVCs(ctx, decisions, impact.Assess(destruction, survey))
	if err != nil {
		return nil, err
	}
	return planner.DecideImpact(planner.KeepSecretsOfPVCs(decisions, pvcs), survey), nil
}

// keepUsedPVCs serves the automatic rollback, which deletes a new PersistentVolumeClaim only if nothing can have written to it.
func (r *Release) keepUsedPVCs(ctx context.Context, decisions *model.Decisions) (*model.Decisions, error) {
	namespaces := planner.NamespacesOfNewPVCs(decisions)
	if len(namespaces) == 0 {
		return decisions, nil
	}
	failed, bundleErr := r.wholeBundle(ctx, decisions.Record.Find(decisions.FailedRevision))
	mounted, podsErr := observe.MountedPVCs(ctx, r.cluster, namespaces)
	cannotTell := bundleErr != nil || podsErr != nil
	mayBeMounted := func(pvc bundle.Ref) bool {
		return cannotTell || mounted.Has(pvc) || planner.MentionsPVC(failed, pvc)
	}
	return planner.KeepUsedPVCs(decisions, mayBeMounted), context.Cause(ctx)
}

// findRetainedPVCs finds the PersistentVolumeClaims that this run leaves behind, or an earlier one has.
func (r *Release) findRetainedPVCs(
	ctx context.Context, decisions *model.Decisions, assessment impact.Assessment,
) (planner.RetainedPVCs, error) {
	pvcs := planner.RetainedPVCs{
		Now:     planner.PVCsRetainedNow(decisions, assessment),
		Earlier: planner.PVCsRetainedEarlier(decisions, assessment),
	}
	if len(pvcs.Now) > 0 {
		last, _, err := r.readableBundle(ctx, decisions.Record.LastStored())
		if err != nil {
			return pvcs, err
		}
		pvcs.Last = cmp.Or(decisions.Previous, last)
	}
	gone, err := observe.DeletedPVCs(ctx, r.cluster, pvcs.Earlier)
	pvcs.Gone = gone
	return pvcs, err
}
