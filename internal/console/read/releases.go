package read

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// releasesAtOnce is small, because a release's whole bundle is in memory while the release is read.
const releasesAtOnce = 4

type releaseKey plan.Release

// Releases lists the releases. A quick read leaves out the health of those that have a record to read.
func (r *Reader) Releases(ctx context.Context, quick bool) (*view.Releases, error) {
	summaries, only, err := r.summaries(ctx)
	mayReadAll, recordsIn := only == "", only
	if recordIsForbidden(err) {
		recordsIn, err = "", nil
	}
	if len(summaries) == 0 && err != nil {
		return nil, err
	}
	v := &view.Releases{Releases: make([]view.ReleaseRow, len(summaries)), Problems: problems(err)}
	if !quick {
		v.FailedInstalls = slices.DeleteFunc(slices.Clone(r.failedInstalls(ctx)), func(failure view.FailedInstall) bool {
			return slices.ContainsFunc(summaries, func(s plan.Summary) bool { return s.Release == failure.Release })
		})
	}
	var group errgroup.Group
	group.SetLimit(releasesAtOnce)
	for i, summary := range summaries {
		summary.Revision.Message = redact.New().Unless(r.showSecrets).Text(summary.Revision.Message)
		v.Releases[i] = view.ReleaseRow{Summary: summary, Problem: damageOf(summary)}
		if quick {
			continue
		}
		group.Go(func() error {
			read := r.recordedRelease
			if summary.Revision.State == plan.Pending {
				read = r.Release // Only then is the release's Lease worth a watch.
			}
			if release, err := read(ctx, summary.Release); err != nil {
				v.Releases[i].Health, v.Releases[i].Problem = plan.Unknown, err.Error()
			} else {
				v.Releases[i] = release.ReleaseRow
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil || mayReadAll {
		return v, err
	}
	return v, r.addLabelled(ctx, v, recordsIn)
}

// summaries returns the releases that can be read, the namespace if only one could be read, and an error for the other releases.
func (r *Reader) summaries(ctx context.Context) ([]plan.Summary, string, error) {
	return anywhere(ctx, true, func(namespace string) ([]plan.Summary, error) { return engine.List(ctx, r.cluster, namespace) })
}

// Release reads a release's objects. A user who may not read its record gets those that they may read.
func (r *Reader) Release(ctx context.Context, name plan.Release) (*view.Release, error) {
	v, err := r.recordedRelease(ctx, name)
	if recordIsForbidden(err) {
		return r.labelledRelease(ctx, name, err)
	}
	if errors.Is(err, ErrAbsent) {
		return nil, r.withFailedInstall(ctx, name, err)
	}
	if err != nil {
		return nil, err
	}
	return r.withRun(ctx, v), nil
}

func (r *Reader) recordedRelease(ctx context.Context, name plan.Release) (*view.Release, error) {
	return live.Shared(ctx, r.hub, releaseKey(name), func(ctx context.Context) (*view.Release, error) {
		s, err := engine.Open(r.cluster, name).Inspect(ctx, r.showSecrets)
		if err != nil {
			return nil, releaseError(name, err)
		}
		status := engine.StatusOf(s)
		v := &view.Release{
			ReleaseRow: view.ReleaseRow{Summary: status.Summary, Health: status.Health, Total: len(status.Objects)},
			Objects:    status.Objects,
			Edges:      edgesOf(s),
		}
		v.Problem, v.RolledBack = damageOf(status.Summary), rolledBackFailure(s)
		for _, object := range v.Objects {
			if object.Health == plan.Ready {
				v.Ready++
			}
		}
		return v, nil
	})
}

// damageOf describes what is wrong with a release's record, or returns "".
func damageOf(s plan.Summary) string {
	if len(s.Damage) == 0 {
		return ""
	}
	return fmt.Sprintf("The record is damaged: %s. %s", strings.Join(tally.First(s.Damage), "; "), record.RepairHint(s.Release))
}

func releaseError(name plan.Release, err error) error {
	if errors.Is(err, engine.ErrNotFound) {
		return fmt.Errorf("the release %s %w", name, ErrAbsent)
	}
	if recordIsForbidden(err) {
		return forbiddenRecord{namespace: name.Namespace, cause: err}
	}
	return err
}
