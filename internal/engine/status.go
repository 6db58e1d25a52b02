package engine

import (
	"context"
	"slices"

	"dunnage.dev/dunnage/internal/health"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/observe"
	"dunnage.dev/dunnage/internal/planner"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// History returns the revisions that are kept, oldest first.
func (r *Release) History(ctx context.Context) ([]plan.Revision, error) {
	rec, err := r.store.Load(ctx)
	if err != nil {
		return nil, err
	}
	if rec == nil {
		return nil, ErrNotFound
	}
	revisions := make([]plan.Revision, len(rec.Revisions))
	for i, revision := range rec.Revisions {
		revisions[i] = revision.Revision
	}
	return revisions, nil
}

// Status reads the release's objects, and judges them as a run would.
func (r *Release) Status(ctx context.Context) (*plan.Status, error) {
	rec, snapshot, err := r.read(ctx, Goal{})
	if err != nil {
		return nil, err
	}
	if rec == nil {
		return nil, ErrNotFound
	}
	b, err := r.bundleOf(ctx, rec.LastStored())
	if err != nil {
		return nil, err
	}
	s := planner.Resolve(work.Request{Release: r.name, Operation: plan.OpRollback, BackTo: rec.Latest().Number, Bundle: b, Record: rec}, snapshot)
	if err := observe.Whole(ctx, r.c, s); err != nil {
		return nil, err
	}
	planner.Decide(s)
	status := &plan.Status{Summary: plan.Summary{Release: r.name, Revision: rec.Latest().Revision}, Health: plan.Ready, Objects: []plan.ObjectStatus{}}
	worse := []plan.Health{plan.Ready, plan.Unknown, plan.Progressing, plan.Terminating, plan.Missing, plan.Failing}
	for _, item := range s.Items {
		if item.IsHook() || item.Entry == nil && item.Want == nil || item.Want == nil && item.Meta == nil && item.ReadErr == nil {
			continue
		}
		object := statusOf(s, item)
		status.Objects = append(status.Objects, object)
		if slices.Index(worse, object.Health) > slices.Index(worse, status.Health) {
			status.Health = object.Health
		}
	}
	return status, nil
}

func statusOf(s *work.State, item *work.Item) plan.ObjectStatus {
	status := plan.ObjectStatus{Ref: item.Ref, Health: plan.Ready}
	switch awaited, condition := planner.Awaited(s, item); {
	case item.ReadErr != nil:
		status.Health, status.Message = plan.Unknown, item.ReadErr.Error()
	case item.Meta == nil && item.Want.Generated && item.Action == plan.None:
		status.Message = "it has run, and was cleared away"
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
