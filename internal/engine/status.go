package engine

import (
	"context"
	"encoding/json"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/pods"
	"dunnage.dev/dunnage/internal/release/lock"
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

// Bundle returns what a revision stored. The bundle of a revision that removed the release is empty.
func (r *Release) Bundle(ctx context.Context, number int) (*bundle.Bundle, error) {
	rec, err := r.store.Examine(ctx)
	if err != nil {
		return nil, err
	}
	if rec.Find(number) == nil {
		return nil, ErrNotFound
	}
	return r.wholeBundle(ctx, rec.Find(number))
}

// Removal is the plan of a delete, without the check of the caller's permissions: it takes nothing but reads.
func (r *Release) Removal(ctx context.Context, crds bool) (*plan.Plan, error) {
	return r.Plan(ctx, Goal{Operation: plan.OpDelete, Policy: model.Policy{Preview: true, RemoveCRDs: crds}, onlyReads: true})
}

// Status reads the release's objects, and judges their health.
func (r *Release) Status(ctx context.Context) (*plan.Status, error) {
	decisions, err := r.Inspect(ctx, false)
	if err != nil {
		return nil, err
	}
	status := StatusOf(decisions)
	status.Run = r.CurrentRun(ctx, status.Revision)
	status.Health = HealthDuring(status.Run, status.Revision, status.Health)
	return status, nil
}

// CurrentRun returns the run that is under way or has left the latest revision pending, or nil. It reads only the Lease.
func (r *Release) CurrentRun(ctx context.Context, latest plan.Revision) *plan.Run {
	state, err := lock.Read(ctx, r.cluster, r.name.Namespace, r.name.Name)
	alive := state.Holder != "" && !state.Abandoned
	if !alive && latest.State != plan.Pending {
		return nil
	}
	run := &plan.Run{Holder: state.Holder, RunProgress: plan.RunProgress{Waits: []plan.StepWait{}}}
	var published plan.RunProgress
	switch {
	case err != nil:
		run.Unreported = "What it waits for is not known: " + err.Error()
	case !alive:
		run.Abandoned = true
	case len(state.Progress) > maxProgressSize || json.Unmarshal([]byte(state.Progress), &published) != nil:
		run.Unreported = "It has not said what it waits for. A run says so after 2 s, unless it is one of Dunnage 0.1.0."
	default:
		published.Waits = append(run.Waits, published.Waits...)
		run.RunProgress = published
	}
	return run
}

// HealthDuring returns a release's health, given the worst among its objects. While a run is changing the release,
// old objects that are ready do not make it ready, and those that the run has yet to create are not missing.
func HealthDuring(run *plan.Run, latest plan.Revision, ofObjects plan.Health) plan.Health {
	isChanging := run != nil && !run.Abandoned && latest.State == plan.Pending
	switch {
	case !isChanging, ofObjects == plan.Failing:
		return ofObjects
	case latest.Operation == plan.OpDelete:
		return plan.Terminating
	}
	return plan.Progressing
}

// Inspect sets the release's last stored bundle beside its live objects. The decisions are those of applying that bundle again.
func (r *Release) Inspect(ctx context.Context, showSecrets bool) (*model.Decisions, error) {
	rec, cluster, err := r.read(ctx, Goal{})
	if err != nil {
		return nil, err
	}
	request, err := r.lastApplied(ctx, rec)
	if err != nil {
		return nil, err
	}
	request.ShowSecrets = showSecrets
	desired := planner.Resolve(request, cluster)
	observed, err := observe.ReadWithStatus(ctx, r.cluster, desired)
	if err != nil {
		return nil, err
	}
	learnLiveSecrets(desired.Secrets, observed)
	return planner.Decide(desired, observed), nil
}

// StatusOf judges what Inspect has read.
func StatusOf(d *model.Decisions) *plan.Status {
	summary := plan.Summary{Release: d.Release, Revision: d.Record.Latest().Revision, Damage: d.Damage.Causes}
	summary.Revision.Message = d.Redactor().Text(summary.Revision.Message)
	status := &plan.Status{Summary: summary, Health: plan.Ready, Objects: []plan.ObjectStatus{}}
	for _, item := range d.Items {
		if !hasStatus(d, item) {
			continue
		}
		object := statusOf(d, item)
		object.Message = d.Redactor().Text(object.Message)
		status.Objects = append(status.Objects, object)
		status.Health = Worse(status.Health, object.Health)
	}
	return status
}

// hasStatus reports whether an item exists, or should.
func hasStatus(d *model.Decisions, item *model.Item) bool {
	switch {
	case item.IsHook():
		return false
	case item.Desired != nil:
		return true
	case item.Entry == nil, item.Entry.Hook:
		return false // What a test has left says nothing of the release's health.
	case d.Damage.LastBundle && !item.Entry.Spared:
		return true // The bundle is lost, so the inventory says what should exist.
	}
	return item.Meta != nil || item.ReadErr != nil
}

func statusOf(d *model.Decisions, item *model.Item) plan.ObjectStatus {
	status := plan.ObjectStatus{Ref: item.Ref, Health: plan.Ready}
	generated := item.Desired != nil && item.Desired.Generated
	mayHaveRun := generated || item.RunsOnce()
	wasClearedAway := item.Meta == nil && mayHaveRun && item.Action == plan.None
	awaited, condition := planner.Awaited(d, item)
	switch {
	case item.ReadErr != nil:
		status.Health, status.Message = plan.Unknown, item.ReadErr.Error()
	case wasClearedAway && item.Entry != nil && item.Entry.OutcomeUnknown:
		status.Health, status.Message = plan.Unknown, "it was cleared away, and no run has seen it succeed"
	case wasClearedAway:
		status.Message = "it was cleared away, and its result is no longer known"
	case item.Meta == nil:
		status.Health = plan.Missing
	case item.Meta.GetDeletionTimestamp() != nil:
		status.Health = plan.Terminating
	case meta.IsCustomResource(item.Ref) && item.Live != nil && planner.ReportsHealth(d, item):
		// It is judged even if no run would wait for it: that its controller does not run makes it no healthier.
		verdict := health.Of(item.Live, condition)
		status.Health, status.Message = verdict.Health, verdict.Message
		runAwaitsStatus := verdict.Silent && condition && d.Record.Latest().State == plan.Pending
		if runAwaitsStatus {
			status.Health = plan.Progressing
		}
	case awaited && item.Live != nil:
		verdict := health.Of(item.Live, condition)
		status.Health, status.Message = verdict.Health, pods.NewestTrouble(item.Pods).AppendTo(verdict.Message)
	}
	status.Edited = wasEdited(item)
	return status
}

// wasEdited reports whether someone has changed a field that the release has applied.
// A field that the release leaves to another field manager, such as an autoscaled replica count, does not count.
func wasEdited(item *model.Item) bool {
	applied := item.Desired != nil && item.Meta != nil && item.Entry != nil && item.Entry.FieldsHash != ""
	if !applied || !item.Action.Writes() {
		return false
	}
	crdDiffers := meta.IsCRD(item.Ref) && item.Upgrade != nil && !item.Upgrade.Diff.Empty()
	return len(item.Changes) > 0 || crdDiffers
}

// Worse returns the worse of two healths.
func Worse(a, b plan.Health) plan.Health {
	if health.Badness(b) > health.Badness(a) {
		return b
	}
	return a
}
