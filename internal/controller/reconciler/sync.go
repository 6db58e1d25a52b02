package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/command/apis"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// sync brings the release to the desired state. If that is impossible, it keeps the last good revision free of drift.
func (r *reconciliation) sync(ctx context.Context) outcome {
	var out outcome
	recordChanged := r.applied != nil && !r.stillApplied()
	switch {
	case r.triggers != drifted, recordChanged:
		out = r.syncFromSources(ctx)
	case r.stillApplied():
		// Correcting drift neither waits for the sources nor postpones the next read of them.
		out = r.syncFromRecord(ctx)
		out.requeueAt = earlier(out.requeueAt, r.requeueAt)
	default:
		// The desired bundle could not be applied, and drift does not change that. The status stays as it is.
		out = outcome{Status: r.lastStatus, requeueAt: r.requeueAt, preconditionFailed: r.awaitsPrecondition}
	}
	if !r.ranDesired && ctx.Err() == nil {
		if transient, err := r.repairLastGood(ctx, out.Status); err != nil {
			out.remarks = append(out.remarks, "the last good revision could not be repaired: "+err.Error())
			out.transient = out.transient || transient
		}
	}
	if ctx.Err() != nil {
		return out
	}
	forbidden, err := r.watchObjects(ctx)
	if err != nil {
		out.transient = true
	}
	if len(forbidden) > 0 {
		out.remarks = append(out.remarks, fmt.Sprintf(
			"drift is found only at the interval for %s, which the ServiceAccount may not list and watch", strings.Join(forbidden, ", ")))
	}
	if err := r.removeOwnerReferences(ctx); err != nil {
		out = r.transientError(v1.ReasonError, err)
	}
	r.watchBlockers(ctx, out.Status)
	if out.Reason == v1.ReasonSucceeded && r.triggers != drifted {
		out.APIs = r.listAPIs(ctx)
	}
	return out
}

// syncFromSources loads the sources, and applies the bundle that they give.
func (r *reconciliation) syncFromSources(ctx context.Context) outcome {
	if out, failed := r.checkPrecondition(ctx); failed {
		return out
	}
	desired, failure := r.load(ctx)
	if desired == nil && failure == nil {
		return r.syncFromRecord(ctx) // The sources have not changed.
	}
	r.applied = nil
	if failure != nil {
		return *failure
	}
	out, _ := r.apply(ctx, desired, r.spec.Options)
	return out
}

func (r *reconciliation) checkPrecondition(ctx context.Context) (out outcome, failed bool) {
	if r.spec.Precondition == nil {
		return outcome{}, false
	}
	reason, message := r.spec.Precondition(ctx, r.cluster)
	if reason == "" {
		return outcome{}, false
	}
	r.applied = nil
	status := Status{Reason: reason, Message: message, Stalled: reason == v1.ReasonDependencyCycle}
	return outcome{Status: status, requeueAt: r.nextInterval(), transient: true, preconditionFailed: true}, true
}

// syncFromRecord applies the bundle in the record, which is known to be the one that the sources give.
func (r *reconciliation) syncFromRecord(ctx context.Context) outcome {
	previous, err := r.library.Previous(ctx, r.spec.Release)
	if err == nil && previous == nil {
		err = errors.New("the release's record no longer exists")
	}
	if err != nil {
		return r.transientError(v1.ReasonError, err)
	}
	if len(previous.Bundle.Objects) == 0 {
		r.applied = nil // The record is damaged and has lost the objects. Only the sources can restore them.
		return r.syncFromSources(ctx)
	}
	desired := &loadedBundle{bundleInfo: *r.applied, bundle: previous.Bundle}
	if !r.triggers.has(drifted) {
		if out, needsWrites := r.awaitReady(ctx, desired); !needsWrites {
			return out
		}
	}
	// A run that writes keeps the release locked while it waits for readiness, which would block the next correction.
	// So drift is corrected by one run that does not wait, and a second run, which needs no lock, does the waiting.
	options := r.spec.Options
	options.NoWait = true
	if corrected, _ := r.apply(ctx, desired, options); corrected.Reason != v1.ReasonSucceeded {
		return corrected
	}
	out, needsWrites := r.awaitReady(ctx, desired)
	if needsWrites {
		// The watches will report this drift too.
		status := Status{Reason: v1.ReasonProgressing, Message: "an object was changed again as soon as it was repaired"}
		return outcome{Status: status, requeueAt: r.nextInterval()}
	}
	return out
}

var errNeedsWrites = errors.New("the plan has changes")

// awaitReady waits until the bundle's objects are ready. If the plan has changes, it writes nothing and sets needsWrites.
func (r *reconciliation) awaitReady(ctx context.Context, desired *loadedBundle) (out outcome, needsWrites bool) {
	options := r.spec.Options
	options.Confirm = func(context.Context, *plan.Plan) error { return errNeedsWrites }
	return r.apply(ctx, desired, options)
}

// apply runs the library's Apply, unless the same attempt has failed and its back-off has not ended.
// needsWrites is set only for a run of awaitReady.
func (r *reconciliation) apply(ctx context.Context, desired *loadedBundle, options dunnage.Options) (out outcome, needsWrites bool) {
	if out, active := r.activeBackOff(desired.attempt); active {
		return out, false
	}
	run := r.trackRun(ctx, &options, v1.ReasonProgressing, desired.attempt)
	result, err := r.library.Apply(ctx, r.spec.Release, desired.bundle, options)
	if errors.Is(err, errNeedsWrites) {
		run.stop()
		return outcome{}, true
	}
	run.finish(ctx, result)
	r.ranDesired = run.executing
	if err != nil && !run.waitsOnly {
		return r.runFailed(ctx, run, result, err, desired.findings), false
	}
	r.spec.Failure = nil
	if r.record != nil {
		desired.digest = r.record.Latest().Digest
		r.applied = new(desired.bundleInfo)
	}
	if err != nil {
		out = r.transientError(v1.ReasonNotReady, err)
		out.Message, out.Findings = describeFailure(err, result.Findings), result.Findings
		return out, false
	}
	r.ranDesired = true
	return outcome{requeueAt: r.nextInterval(), Status: Status{
		Reason:    v1.ReasonSucceeded,
		Message:   fmt.Sprintf("revision %d is installed", result.Revision),
		Unchanged: result.Outcome == plan.Unchanged,
		Findings:  allFindings(desired.findings, result),
		Sources:   desired.sources,
	}}, false
}

// listAPIs returns the release's APIs for the status, or nil if they could not be read.
func (r *reconciliation) listAPIs(ctx context.Context) []plan.API {
	if !r.mayHaveAPIs() {
		return []plan.API{}
	}
	found, err := apis.OfReleaseAlone(ctx, r.cluster, r.spec.Release)
	if err != nil {
		return nil
	}
	return append([]plan.API{}, found...)
}

// mayHaveAPIs saves the look-up for a release that has no custom resource and nothing cluster-scoped.
// Such a release can neither define a kind nor give a controller the permission to define one.
func (r *reconciliation) mayHaveAPIs() bool {
	if r.record == nil {
		return false
	}
	return len(r.record.Kinds) > 0 || slices.ContainsFunc(r.record.Inventory, func(entry record.Entry) bool {
		return entry.Ref.Namespace == "" || meta.IsCustomResource(entry.Ref)
	})
}

// earlier returns the earlier of two times. A zero b means never.
func earlier(a, b time.Time) time.Time {
	if b.IsZero() || a.Before(b) {
		return a
	}
	return b
}
