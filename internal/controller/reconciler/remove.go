package reconciler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// maxBlockedDelay is the longest time between two tries of a blocked removal. The deletion of its namespace may be waiting for it.
const maxBlockedDelay = time.Minute

// remove carries out the deletion policy, and then removes the finalizer. report is set if the removal is blocked.
func (r *reconciliation) remove(ctx context.Context) (out outcome, report bool) {
	if out, blocked := r.applyDeletionPolicy(ctx); blocked {
		out.Reason = v1.ReasonDeletionBlocked
		out.requeueAt = earlier(out.requeueAt, time.Now().Add(maxBlockedDelay))
		r.watchBlockers(ctx, out.Status)
		return out, ctx.Err() == nil
	}
	r.watches.stopAll()
	r.requeueAt = time.Time{}
	if err := client.IgnoreNotFound(r.setFinalizer(ctx, false)); err != nil {
		r.logAndRetry(ctx, err)
	}
	return outcome{}, false
}

// applyDeletionPolicy reports whether the finalizer must stay. The outcome then says why, and remove sets its reason.
func (r *reconciliation) applyDeletionPolicy(ctx context.Context) (out outcome, blocked bool) {
	// The record is read first. If the namespace is not terminating afterwards, a missing record was not deleted with the namespace.
	recordErr := r.readRecord(ctx)
	terminating, err := r.namespaceTerminating(ctx)
	if err != nil {
		return r.transientError("", fmt.Errorf("read the namespace: %w", err)), true
	}
	if terminating {
		return r.removeRemains(ctx)
	}
	policy, keepSetting := r.spec.Deletion.Policy, r.spec.SettingsPath+"deletion.policy: Keep"
	controllerUnknown := r.record != nil && r.record.HistoryLost && r.record.Controller == nil
	switch {
	case policy == v1.KeepRelease:
		if r.controlsRelease() && r.record.Latest().State != plan.Pending {
			// If this fails, the next run finds that the object in the record no longer exists, and ignores it.
			_, _ = r.stored.SetController(ctx, r.record, nil)
		}
		return outcome{}, false
	case recordErr != nil:
		out = r.transientError("", recordErr)
		out.Message += ". To leave the release installed, set " + keepSetting
		if apierrors.IsForbidden(recordErr) {
			out.Message += "; to remove it, restore the ServiceAccount's permissions"
		}
		return out, true
	case controllerUnknown && policy != v1.ForgetRelease:
		return r.transientError("", errors.New("the release's record is damaged, and does not say whether this object installed it. "+
			"Remove the release with dunnage delete, or leave it installed with "+keepSetting)), true
	case !r.controlsRelease() && !controllerUnknown:
		return outcome{}, false // Nothing is installed, or this object never controlled the release.
	case r.spec.Suspended:
		status := Status{Stalled: true, Message: "the release is suspended. Resume it, or leave it installed with " + keepSetting}
		return outcome{Status: status, requeueAt: r.nextInterval()}, true
	}
	if out, failed := r.checkPrecondition(ctx); failed && policy != v1.ForgetRelease {
		return out, true
	}
	return r.deleteOrForget(ctx)
}

// deleteOrForget runs the library's Delete or Forget, unless an earlier try has failed and its back-off has not ended.
func (r *reconciliation) deleteOrForget(ctx context.Context) (out outcome, blocked bool) {
	attempt := record.Sum([]byte(specVersion(r.object)))
	restarted := r.lastStatus.Reason == "" // After a restart, only a run can say which blockers to watch.
	if out, active := r.activeBackOff(attempt); active && !r.triggers.has(blockerChanged) && !restarted {
		return out, true
	}
	options := r.removalOptions(ctx)
	run := r.trackRun(ctx, &options, v1.ReasonDeleting, attempt)
	var result *plan.Result
	var err error
	if r.spec.Deletion.Policy == v1.ForgetRelease {
		result, err = r.library.Forget(ctx, r.spec.Release, dunnage.ForgetOptions{Options: options})
	} else {
		result, err = r.library.Delete(ctx, r.spec.Release, dunnage.DeleteOptions{Options: options, CRDs: r.spec.Deletion.CRDs})
	}
	run.finish(ctx, result)
	if err == nil {
		return outcome{}, false
	}
	if terminating, _ := r.namespaceTerminating(ctx); terminating {
		return r.removeRemains(ctx) // The namespace was deleted during the run, and the record or the lock with it.
	}
	if errors.Is(err, dunnage.ErrNotFound) {
		return outcome{}, false
	}
	return r.runFailed(ctx, run, result, err, nil), true
}

func (r *reconciliation) removalOptions(ctx context.Context) dunnage.Options {
	options := r.spec.Options
	options.Adopt, options.NoWait, options.Instances = false, false, InstancesOf(r.spec.Deletion.Instances)
	if r.spec.Departing == nil {
		return options
	}
	// A release that this one depends on may have a webhook that calls this one's Service, as Istio's base does. It is
	// removed after this one, so its webhook has to go now.
	options.Allow = slices.Clone(options.Allow)
	for _, release := range r.spec.Departing(ctx) {
		options.Allow = append(options.Allow, plan.Permit{Code: code.StrayWebhook, Object: release.String()})
	}
	return options
}

// InstancesOf converts a value of spec.instances or spec.deletion.instances to the library's option.
func InstancesOf(choice v1.Instances) dunnage.Instances {
	return dunnage.Instances(strings.ToLower(string(choice)))
}
