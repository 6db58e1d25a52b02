// Package engine joins the stages of a run. Install, upgrade, rollback and
// delete are one operation: plan from what is there to a bundle, and walk the plan.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/preflight"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

var (
	// ErrNotFound means that the release does not exist.
	ErrNotFound = errors.New("release not found")
	// ErrRefused means that the plan has a finding that is an error.
	ErrRefused = errors.New("refused")
)

// Goal is where a release is to get to.
type Goal struct {
	model.Policy
	model.Mode
	// Operation is OpUpgrade for any apply; it becomes OpInstall where nothing is installed.
	Operation plan.Operation
	// Bundle is what is applied or, for a delete with no record, what is removed.
	Bundle *bundle.Bundle
	// Revision is the one to roll back to. Zero means the last good one before the latest.
	Revision int
	// After is what plans that run before this one will have changed. It serves only to plan ahead of them.
	After model.Expected

	// onlyReads is set for a plan that must take no request but reads, and so cannot ask for the user's permissions.
	onlyReads bool
	// undoing is the revision that has just failed, on the way back from it.
	undoing int
}

// Release is one run's access to one release.
type Release struct {
	c     *kube.Cluster
	name  plan.Release
	store *store.Store
	// stored has the place of each object that is known to be in the store, by digest.
	stored map[string]record.Content
	// staleReads counts the plans that were given up because discovery was behind.
	staleReads int
	// unlisted names the kinds that a rebuilt inventory lacks.
	unlisted []string
	// controllerGone is set if the last plan has found the object that the record names as its controller to be deleted.
	controllerGone bool
	// headDeleted is the answer of headWasDeleted, once there is one.
	headDeleted *bool
	// secrets knows the secrets of all that the plans so far have read.
	secrets *redact.Redactor
}

// Open makes no request.
func Open(c *kube.Cluster, name plan.Release) *Release {
	return &Release{c: c, name: name, store: store.New(c, name), stored: map[string]record.Content{}}
}

// prepared is a plan that is ready to be approved and walked.
type prepared struct {
	// Decisions are what the record is written from.
	*model.Decisions
	plan *model.Plan
	// shown is the plan as the user sees it, with the findings of the checks on the plan itself.
	shown *plan.Plan
	// earlier is what the run has done before the walk.
	earlier model.Results
}

// Plan returns the way to a goal, and writes nothing.
func (r *Release) Plan(ctx context.Context, goal Goal) (*plan.Plan, error) {
	shown, _, err := r.PlanAhead(ctx, goal)
	return shown, err
}

// PlanAhead is Plan for one of several releases that are planned before any of them runs.
// It also returns what to expect once this plan has run too, which is the next goal's After.
func (r *Release) PlanAhead(ctx context.Context, goal Goal) (*plan.Plan, model.Expected, error) {
	for {
		p, err := r.readAndPrepare(ctx, goal)
		if errors.Is(err, errReplan) {
			continue
		}
		if err != nil {
			return nil, goal.After, r.secrets.Unless(goal.ShowSecrets).Error(err)
		}
		return p.shown, goal.After.Then(p.plan), nil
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
	served := kube.Ahead(true, func() (*catalog.Catalog, error) { return r.c.Catalog(ctx) })
	if !goal.Unrecorded {
		rec, err = r.load(ctx, served, goal.Bundle)
		if err == nil && rec == nil {
			cluster.Namespace, cluster.NamespaceRead, err = observe.Namespace(ctx, r.c, r.name.Namespace)
		}
		// A takeover that was killed may have left Helm's record, and nothing that names it.
		unfinished := rec != nil && !rec.Installed()
		mayTakeOver := goal.Adopt || unfinished
		if err == nil && goal.Operation == plan.OpUpgrade && mayTakeOver {
			cluster.HelmNamesake, err = observe.Helm(ctx, r.c, r.name)
		}
	}
	kinds, catalogErr := served()
	if catalogErr != nil {
		err = fmt.Errorf("read the cluster's kinds: %w", catalogErr)
	}
	cluster.Catalog, cluster.Expected = kinds, goal.After
	return rec, cluster, err
}

// prepare takes a goal through the stages up to the plan. It returns errReplan if what it was given has turned out to be stale.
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
		return nil, ErrNotFound // Not even a namespace is left of it.
	}
	ofController, err := r.checkController(ctx, desired)
	if err != nil {
		return nil, err
	}
	checkPermissions := preflight.Permissions(ctx, r.c, desired.Revises() && !goal.onlyReads)
	decisions, err := r.decide(ctx, desired)
	if err != nil {
		return nil, err
	}

	p := planner.Order(decisions)
	shown := p.Shown(ofController...)
	if p.Uninstalls && !p.Recorded && !p.HasChanges() && !shown.Findings.Refused() {
		return nil, ErrNotFound // None of the source's objects exists.
	}
	ofPlan := planner.CheckReviewed(decisions, shown)
	if p.HasChanges() && len(p.Tasks) > 0 && !goal.onlyReads {
		lacking, err := checkPermissions(decisions, p)
		if err != nil {
			return nil, err
		}
		ofPlan = append(ofPlan, lacking...)
	}
	if len(ofPlan) > 0 {
		shown = p.Shown(slices.Concat(ofController, ofPlan)...)
	}
	return &prepared{Decisions: decisions, plan: p, shown: shown}, nil
}

// needsRecord reports whether a goal means nothing for a release with no record. A plain delete may still find its namespace.
func (g Goal) needsRecord() bool {
	if g.Operation == plan.OpDelete && !g.Unrecorded {
		return g.Scoped() || g.onlyReads
	}
	return g.Operation == plan.OpForget
}
