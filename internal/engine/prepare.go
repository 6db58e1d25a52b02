package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/preflight"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

// prepared is a plan that is ready to be approved and walked.
type prepared struct {
	// Decisions are what the record is written from.
	*model.Decisions
	plan *model.Plan
	// shown is the plan as the user sees it, with the findings of the checks on the plan itself.
	shown *plan.Plan
	// controllerGone is set if the object that the record names as its controller has been deleted.
	controllerGone bool
	// earlier is what the run has written before the walk, which is at most the release's namespace.
	earlier model.Results
}

// Plan returns the steps that would take the release to a goal, and writes nothing.
func (r *Release) Plan(ctx context.Context, goal Goal) (*plan.Plan, error) {
	p, err := r.planWithoutLock(ctx, goal)
	if err != nil {
		return nil, err
	}
	return p.shown, nil
}

// PlanAhead is Plan for one of several releases that are planned before any of them runs.
// It also returns what the plan changes, for the Expected of the releases that come after it.
func (r *Release) PlanAhead(ctx context.Context, goal Goal) (*plan.Plan, model.Expected, error) {
	goal.InStack = true
	p, err := r.planWithoutLock(ctx, goal)
	if err != nil {
		return nil, model.Expected{}, err
	}
	r.unchanged = nil
	if !p.shown.HasChanges() {
		r.unchanged = p
	}
	leaves := p.plan.Leaves()
	for kind, definition := range p.Definitions {
		// A run that was cut off may have created the CRD a moment ago, so that the kinds which others plan with lack it.
		_, changes := leaves.CRDs[kind]
		if goal.Served != nil && !changes && goal.Served.Kinds[kind].Plural == "" {
			leaves.CRDs[kind] = definition.CRD
		}
	}
	return p.shown, leaves, nil
}

func (r *Release) planWithoutLock(ctx context.Context, goal Goal) (*prepared, error) {
	for {
		p, err := r.readAndPrepare(ctx, goal)
		if !errors.Is(err, errReplan) {
			return p, r.secrets.Unless(goal.ShowSecrets).Error(err)
		}
		goal.Served = nil
	}
}

func (r *Release) readAndPrepare(ctx context.Context, goal Goal) (*prepared, error) {
	rec, cluster, err := r.read(ctx, goal)
	if err != nil {
		return nil, err
	}
	return r.prepare(ctx, goal, rec, cluster)
}

// read returns the record, which is nil if there is none, and what the planner must know before it looks at any object.
func (r *Release) read(ctx context.Context, goal Goal) (rec *record.Record, cluster model.Cluster, err error) {
	if err := errors.Join(store.CheckName(r.name.Name), checkNamespace(r.name.Namespace)); err != nil {
		return nil, cluster, err
	}
	served := kube.Prefetch(true, func() (*catalog.Catalog, error) {
		if goal.Served != nil {
			return goal.Served, nil
		}
		return r.cluster.Catalog(ctx)
	})
	if !goal.Unrecorded {
		rec, err = r.load(ctx, served, goal.Bundle)
		if err == nil && rec == nil {
			cluster.Namespace, cluster.NamespaceRead, err = observe.Namespace(ctx, r.cluster, r.name.Namespace)
		}
		// A takeover from Helm that was killed may have relabelled every object, and left only Helm's record to delete.
		unfinished := rec != nil && !rec.Installed()
		mayTakeOver := goal.Adopt || unfinished
		if err == nil && goal.Operation == plan.OpUpgrade && mayTakeOver {
			cluster.HelmNamesake, err = observe.Helm(ctx, r.cluster, r.name)
		}
	}
	kinds, catalogErr := served()
	if catalogErr != nil {
		err = fmt.Errorf("read the cluster's kinds: %w", catalogErr)
	}
	cluster.Catalog, cluster.Expected = kinds, goal.Expected
	return rec, cluster, err
}

// prepare takes a goal through the stages up to the plan. It returns errReplan if discovery is behind the CRDs.
func (r *Release) prepare(ctx context.Context, goal Goal, rec *record.Record, cluster model.Cluster) (*prepared, error) {
	if rec == nil && goal.needsRecord() {
		return nil, ErrNotFound
	}
	request, err := r.request(ctx, goal, rec)
	if err != nil {
		return nil, err
	}
	desired := planner.Resolve(request, cluster)
	r.secrets = desired.Secrets
	if err := r.learnFormerSecrets(ctx, desired); err != nil {
		return nil, err
	}
	if desired.Uninstalls && desired.Recorded && rec == nil && len(desired.Items) == 0 {
		return nil, ErrNotFound // Not even the release's namespace is left.
	}
	controllerFindings, controllerGone, err := r.checkController(ctx, desired)
	if err != nil {
		return nil, err
	}
	checkPermissions := preflight.PrefetchPermissions(ctx, r.cluster, desired.Revises() && !goal.onlyReads)
	readRoles := observe.PrefetchRoles(ctx, r.cluster, desired)
	decisions, err := r.decide(ctx, desired)
	if err != nil {
		return nil, err
	}

	p := planner.Summarize(decisions, planner.Order(decisions), readRoles(decisions))
	shown := p.Shown(controllerFindings...)
	if p.Uninstalls && !p.Recorded && !p.HasChanges() && !shown.Findings.Refused() {
		return nil, ErrNotFound // None of the source's objects exists.
	}
	planFindings := planner.CheckReviewed(decisions, shown)
	if p.HasChanges() && len(p.Tasks) > 0 && !goal.onlyReads {
		missing, err := checkPermissions(decisions, p)
		if err != nil {
			return nil, err
		}
		planFindings = append(planFindings, missing...)
	}
	if len(planFindings) > 0 {
		shown = p.Shown(slices.Concat(controllerFindings, planFindings)...)
	}
	return &prepared{Decisions: decisions, plan: p, shown: shown, controllerGone: controllerGone}, nil
}

// needsRecord reports whether a goal means nothing for a release with no record. A plain delete may still find its namespace.
func (g Goal) needsRecord() bool {
	if g.Operation == plan.OpDelete && !g.Unrecorded {
		return g.Scoped() || g.onlyReads
	}
	return g.Operation == plan.OpForget
}
