package read

import (
	"context"
	"fmt"
	"slices"
	"time"

	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// maxCause bounds the characters of a failed install's message. A run writes fewer.
const maxCause = 1000

// withRun adds what a run says on its Lease. That changes every 2 s, so it is not cached with the release's objects.
func (r *Reader) withRun(ctx context.Context, cached *view.Release) *view.Release {
	run := engine.Open(r.cluster, cached.Release).CurrentRun(ctx, cached.Revision)
	if run == nil {
		return cached
	}
	live.Doubt(ctx) // If the run is killed, no watch reports that.
	v := *cached
	v.Health = engine.HealthDuring(run, v.Revision, v.Health)
	v.Run = &view.Run{Run: *run, Waits: []view.Wait{}}
	for _, step := range run.Waits {
		wait := view.Wait{StepWait: step, Health: plan.Progressing}
		if step.Action == plan.Delete {
			wait.Health = plan.Terminating
		}
		v.Run.Waits = append(v.Run.Waits, wait)
	}
	return &v
}

// rolledBackFailure returns the revision whose failure the latest revision rolls back, or nil.
func rolledBackFailure(s *model.Decisions) *plan.Revision {
	latest := s.Record.Latest()
	if latest.Operation != plan.OpRollback {
		return nil
	}
	for _, revision := range slices.Backward(s.Record.Revisions) {
		switch {
		case revision.Number == latest.Number:
		case revision.State == plan.Succeeded:
			return nil
		case revision.Operation != plan.OpRollback: // An earlier try at the rollback may have failed too.
			failure := revision.Revision
			failure.Message = s.Redactor().Text(failure.Message)
			return &failure
		}
	}
	return nil
}

// failedInstalls returns the first installs that have lately failed and were removed. A user who may not list Events gets none.
func (r *Reader) failedInstalls(ctx context.Context) []view.FailedInstall {
	type key struct{}
	failures, _ := live.Shared(ctx, r.hub, key{}, func(ctx context.Context) (failures []view.FailedInstall, _ error) {
		found, _, err := anywhere(ctx, true, func(namespace string) ([]engine.FailedInstall, error) {
			return engine.FailedInstalls(ctx, r.cluster, namespace)
		})
		for _, failure := range found {
			// Anyone who may create Events can have written it.
			failure.Message = fmt.Sprintf("%.*s", maxCause, redact.New().Unless(r.showSecrets).Text(failure.Message))
			failures = append(failures, view.FailedInstall(failure))
		}
		return failures, err
	})
	return failures
}

// withFailedInstall adds the cause to the error for a release that does not exist, if its first install has failed.
func (r *Reader) withFailedInstall(ctx context.Context, name plan.Release, absent error) error {
	for _, failure := range r.failedInstalls(WithNamespace(ctx, name.Namespace)) {
		if failure.Release == name {
			return fmt.Errorf("%w. Its first install failed at %s, and was removed: %s",
				absent, failure.Time.UTC().Format(time.RFC3339), failure.Message)
		}
	}
	return absent
}
