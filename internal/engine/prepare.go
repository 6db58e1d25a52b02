// Package engine joins the stages of a run. Install, upgrade, rollback and
// delete are one operation: plan from what is there to a bundle, and walk the plan.
package engine

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/preflight"
	"dunnage.dev/dunnage/internal/engine/work"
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
	work.Policy
	// Operation is OpUpgrade for any apply; it becomes OpInstall where nothing is installed.
	Operation plan.Operation
	// Bundle is what is applied or, for a delete with no record, what is removed.
	Bundle *bundle.Bundle
	// Revision is the one to roll back to. Zero means the last good one before the latest.
	Revision int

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
	// headDeleted is the answer of headWasDeleted, once there is one.
	headDeleted *bool
	// secrets knows the secrets of all that the plans so far have read.
	secrets *redact.Redactor
}

// Open makes no request.
func Open(c *kube.Cluster, name plan.Release) *Release {
	return &Release{c: c, name: name, store: store.New(c, name), stored: map[string]record.Content{}}
}

// prepared is a plan, and all that it takes to carry it out.
type prepared struct {
	*work.State
	tasks []work.Task
	plan  *plan.Plan
}

// recorded reports whether the run writes a record. A release that has only its namespace left has none, and gets none.
func (p *prepared) recorded() bool {
	if p.Unrecorded || p.NamespaceGoing {
		return false
	}
	return p.Record != nil || !p.EndsRelease()
}

// Plan returns the way to a goal, and writes nothing.
func (r *Release) Plan(ctx context.Context, goal Goal) (_ *plan.Plan, err error) {
	defer func() { err = r.secrets.Unless(goal.ShowSecrets).Error(err) }()
	for {
		rec, snapshot, err := r.read(ctx, goal)
		if err != nil {
			return nil, err
		}
		if p, err := r.prepare(ctx, goal, rec, snapshot); err == nil {
			return p.plan, nil
		} else if !errors.Is(err, errReplan) {
			return nil, err
		}
	}
}

// read returns the record, and what the planner must know before it looks at any object.
func (r *Release) read(ctx context.Context, goal Goal) (rec *record.Record, s work.Snapshot, err error) {
	if err := errors.Join(store.CheckName(r.name.Name), checkNamespace(r.name.Namespace)); err != nil {
		return nil, s, err
	}
	s.Namespaces, s.Helm = map[string]metav1.Object{}, map[plan.Release]*work.HelmRelease{}
	served := kube.Ahead(true, func() (*catalog.Catalog, error) { return r.c.Catalog(ctx) })
	if !goal.Unrecorded {
		rec, err = r.load(ctx, served, goal.Bundle)
		if err == nil && rec == nil {
			err = observe.Namespaces(ctx, r.c, &s, r.name.Namespace)
		}
		// A takeover that was killed may have left Helm's record, and nothing that names it.
		unfinished := rec != nil && !rec.Installed()
		mayTakeOver := goal.Adopt || unfinished
		if err == nil && goal.Operation == plan.OpUpgrade && mayTakeOver {
			err = observe.Helm(ctx, r.c, &s, r.name)
		}
	}
	kinds, catalogErr := served()
	if catalogErr != nil {
		err = fmt.Errorf("read the cluster's kinds: %w", catalogErr)
	}
	s.Catalog = kinds
	return rec, s, err
}

func (r *Release) prepare(ctx context.Context, goal Goal, rec *record.Record, snapshot work.Snapshot) (*prepared, error) {
	if rec == nil && (goal.Operation == plan.OpForget || goal.Operation == plan.OpDelete && goal.Scoped() && !goal.Unrecorded) {
		return nil, ErrNotFound
	}
	request, err := r.request(ctx, goal, rec)
	if err != nil {
		return nil, err
	}
	s := planner.Resolve(request, snapshot)
	r.secrets = s.Secrets
	if err := r.learnFormerSecrets(ctx, s); err != nil {
		return nil, err
	}
	if s.Operation == plan.OpDelete && rec == nil && s.Home() == nil && !s.Unrecorded {
		return nil, ErrNotFound
	}
	if err := r.checkController(ctx, s); err != nil {
		return nil, err
	}
	checkRights := preflight.Rights(ctx, r.c, s, planner.Revises(s))
	var tasks []work.Task
	if len(s.Items) > 0 || !s.Findings.Refused() {
		if tasks, err = r.decide(ctx, s); err != nil {
			return nil, err
		}
	}
	draft := planner.Plan(s, tasks)
	if s.Operation == plan.OpDelete && s.Unrecorded && !draft.HasChanges() && !draft.Findings.Refused() {
		return nil, ErrNotFound
	}
	if s.Reviewed != nil {
		planner.CheckReviewed(s, draft)
	}
	if draft.HasChanges() && len(tasks) > 0 {
		if err := checkRights(tasks); err != nil {
			return nil, err
		}
	}
	return &prepared{State: s, tasks: tasks, plan: planner.Plan(s, tasks)}, nil
}
