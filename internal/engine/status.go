package engine

import (
	"context"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// History returns the revisions that are kept, oldest first.
func (r *Release) History(ctx context.Context) ([]plan.Revision, error) {
	rec, err := r.store.Examine(ctx)
	if err != nil {
		return nil, err
	}
	if rec == nil {
		return nil, ErrNotFound
	}
	revisions := make([]plan.Revision, len(rec.Revisions))
	for i, revision := range rec.Revisions {
		revisions[i] = revision.Revision
		revisions[i].Message = r.secrets.Text(revision.Message) // Release 0.1.0 stored messages as they came.
	}
	return revisions, nil
}

// Bundle returns what a revision stored. That of a removal is empty.
func (r *Release) Bundle(ctx context.Context, number int) (*bundle.Bundle, error) {
	rec, err := r.store.Examine(ctx)
	if err != nil {
		return nil, err
	}
	if rec.Find(number) == nil {
		return nil, ErrNotFound
	}
	return r.bundleOf(ctx, rec.Find(number))
}

// Removal is the plan of a delete, without the check of the caller's rights: it takes nothing but reads.
func (r *Release) Removal(ctx context.Context, crds bool) (*plan.Plan, error) {
	goal := Goal{Operation: plan.OpDelete, Policy: work.Policy{Preview: true, RemoveCRDs: crds}}
	rec, snapshot, err := r.read(ctx, goal)
	if err != nil {
		return nil, err
	}
	if rec == nil {
		return nil, ErrNotFound
	}
	request, err := r.request(ctx, goal, rec)
	if err != nil {
		return nil, err
	}
	s := planner.Resolve(request, snapshot)
	tasks, err := r.decide(ctx, s)
	if err != nil {
		return nil, err
	}
	return planner.Plan(s, tasks), nil
}

// Status reads the release's objects, and judges them as a run would.
func (r *Release) Status(ctx context.Context) (*plan.Status, error) {
	s, err := r.Inspect(ctx)
	if err != nil {
		return nil, err
	}
	return StatusOf(s), nil
}

// Inspect sets the release's last stored bundle beside its live objects.
func (r *Release) Inspect(ctx context.Context) (*work.State, error) {
	rec, snapshot, err := r.read(ctx, Goal{})
	if err != nil {
		return nil, err
	}
	request, err := r.lastApplied(ctx, rec)
	if err != nil {
		return nil, err
	}
	s := planner.Resolve(request, snapshot)
	if err := observe.Whole(ctx, r.c, s); err != nil {
		return nil, err
	}
	planner.LearnLiveSecrets(s)
	planner.Decide(s)
	return s, nil
}

// StatusOf judges what Inspect has read.
func StatusOf(s *work.State) *plan.Status {
	summary := plan.Summary{Release: s.Release, Revision: s.Record.Latest().Revision, Damage: s.Damage.Causes}
	summary.Revision.Message = s.Redactor().Text(summary.Revision.Message)
	status := &plan.Status{Summary: summary, Health: plan.Ready, Objects: []plan.ObjectStatus{}}
	worse := []plan.Health{plan.Ready, plan.Unknown, plan.Progressing, plan.Terminating, plan.Missing, plan.Failing}
	for _, item := range s.Items {
		if !hasStatus(s, item) {
			continue
		}
		object := statusOf(s, item)
		object.Message = s.Redactor().Text(object.Message)
		status.Objects = append(status.Objects, object)
		if slices.Index(worse, object.Health) > slices.Index(worse, status.Health) {
			status.Health = object.Health
		}
	}
	return status
}

// hasStatus reports whether an item exists, or should.
func hasStatus(s *work.State, item *work.Item) bool {
	switch {
	case item.IsHook():
		return false
	case item.Want != nil:
		return true
	case item.Entry == nil:
		return false
	case s.Damage.LastBundle && !item.Entry.Spared:
		return !item.Entry.Hook // The inventory stands in for the bundle.
	}
	return item.Meta != nil || item.ReadErr != nil
}

func statusOf(s *work.State, item *work.Item) plan.ObjectStatus {
	status := plan.ObjectStatus{Ref: item.Ref, Health: plan.Ready}
	generated := item.Want != nil && item.Want.Generated
	mayHaveRun := generated || item.RunsOnce()
	awaited, condition := planner.Awaited(s, item)
	switch {
	case item.ReadErr != nil:
		status.Health, status.Message = plan.Unknown, item.ReadErr.Error()
	case item.Meta == nil && mayHaveRun && item.Action == plan.None:
		status.Message = "it was cleared away, and its result is no longer known"
	case item.Meta == nil:
		status.Health = plan.Missing
	case item.Meta.GetDeletionTimestamp() != nil:
		status.Health = plan.Terminating
	case awaited && item.Live != nil:
		verdict := health.Of(item.Live, condition)
		status.Health, status.Message = verdict.Health, verdict.Message
	}
	if item.Want != nil && item.Meta != nil && item.Entry != nil && item.Entry.Fields != "" && item.Action.Writes() {
		// A field that is left to another, such as a replica count, is no edit.
		status.Edited = len(item.Changes) > 0 || meta.IsCRD(item.Ref) && item.Route != nil && !item.Route.Diff.Empty()
	}
	return status
}
