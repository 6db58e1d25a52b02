package reconciler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// When a Release's namespace is deleted, Kubernetes deletes the release's record and its objects in that namespace. The "remains"
// are the release's other objects. The namespace waits for the Release's finalizer, so the effort to remove them is limited.
const (
	// remainsRetries take about 15 s in all. Even a refusal is retried, since it may end as Kubernetes empties the namespace.
	remainsRetries = 4
	// remainsTimeout is the longest time without progress. A finalizer's controller may have been deleted with the namespace.
	remainsTimeout = time.Minute
)

// namespaceTerminating reports whether the object's namespace is being deleted.
func (r *reconciliation) namespaceTerminating(ctx context.Context) (bool, error) {
	if r.key.Namespace == "" {
		return false, nil
	}
	var namespace corev1.Namespace
	err := r.manager.GetAPIReader().Get(ctx, client.ObjectKey{Name: r.key.Namespace}, &namespace)
	return namespace.DeletionTimestamp != nil, client.IgnoreNotFound(err)
}

// removeRemains applies the deletion policy to the release's objects outside its terminating namespace. It still impersonates
// the ServiceAccount, whose bindings in other places work even after it is deleted. Objects that are left are listed in a notice.
func (r *reconciliation) removeRemains(ctx context.Context) (out outcome, blocked bool) {
	switch {
	case len(r.spec.Outside.Refs) == 0:
		return outcome{}, false
	case r.spec.Deletion.Policy == v1.KeepRelease:
		return r.leaveNotice(ctx, r.findRemaining(ctx), "its deletion policy is Keep")
	case r.spec.Suspended:
		return r.leaveNotice(ctx, r.findRemaining(ctx), "it was suspended")
	case r.spec.Deletion.Policy == v1.ForgetRelease:
		return r.forgetRemains(ctx)
	}
	return r.deleteRemains(ctx)
}

func (r *reconciliation) forgetRemains(ctx context.Context) (out outcome, blocked bool) {
	remaining := r.findRemaining(ctx) // Forget removes the labels by which the objects are found.
	if failure := r.runOnRemains(ctx, r.remains()); failure != nil && r.shouldRetry(failure) {
		return failure.outcome, true
	}
	r.removeKeys(ctx)
	return r.leaveNotice(ctx, remaining, "its deletion policy is Forget")
}

func (r *reconciliation) deleteRemains(ctx context.Context) (out outcome, blocked bool) {
	// Webhooks whose Service was in the namespace now block other users' requests. They are deleted
	// first, in a run of their own, so that nothing can delay that. The second run reports any failure.
	_ = r.runOnRemains(ctx, engine.TerminatingNamespace{OnlyDeadWebhooks: true})
	if out, failed := r.checkPrecondition(ctx); failed {
		return out, true
	}
	cause := "a removal keeps such objects, or its ServiceAccount could not list them"
	if failure := r.runOnRemains(ctx, r.remains()); failure != nil {
		if r.shouldRetry(failure) {
			return failure.outcome, true
		}
		cause = "its removal failed: " + failure.Message
		if failure.forbidden && slices.ContainsFunc(r.spec.Outside.Refs, meta.IsSecret) {
			// The ServiceAccount may only lack the permission to back up the Secrets, so try to delete everything else.
			rest := r.remains()
			rest.KeepSecrets = true
			_ = r.runOnRemains(ctx, rest) // The notice lists whatever this run leaves.
		}
	}
	r.removeKeys(ctx)
	return r.leaveNotice(ctx, r.findRemaining(ctx), cause)
}

// removeKeys deletes the release's encryption keys. A failure is only logged, since the data that the keys decrypt is gone.
func (r *reconciliation) removeKeys(ctx context.Context) {
	if err := engine.Open(r.cluster, r.spec.Release).RemoveKeys(ctx, r.remains()); err != nil {
		log.FromContext(ctx).Error(err, "Some encryption keys of the deleted namespace remain")
	}
}

func (r *reconciliation) remains() engine.TerminatingNamespace {
	return engine.TerminatingNamespace{Known: r.spec.Outside.Refs, Services: r.spec.Outside.Services}
}

// remainsFailure describes a run on the remains that did not finish.
type remainsFailure struct {
	outcome
	forbidden bool
	// permanent is set if another try would end the same way.
	permanent bool
}

func (r *reconciliation) shouldRetry(failure *remainsFailure) bool {
	return !failure.permanent && r.retries < remainsRetries
}

// runOnRemains deletes or forgets the remains, as the deletion policy says. It returns nil on success.
func (r *reconciliation) runOnRemains(ctx context.Context, remains engine.TerminatingNamespace) *remainsFailure {
	options := r.removalOptions(ctx)
	options.Timeout = min(cmp.Or(options.Timeout, remainsTimeout), remainsTimeout)
	run := r.trackRun(ctx, &options, v1.ReasonDeleting, "")
	defer run.stop()
	marked := engine.WithTerminatingNamespace(ctx, remains)
	var result *plan.Result
	var err error
	if r.spec.Deletion.Policy == v1.ForgetRelease {
		result, err = r.library.Forget(marked, r.spec.Release, dunnage.ForgetOptions{Options: options, To: dunnage.Kubectl})
	} else {
		result, err = r.library.Delete(marked, r.spec.Release, dunnage.DeleteOptions{Options: options, CRDs: r.spec.Deletion.CRDs})
	}
	r.metrics.observeRun(r.key, result.Outcome, run.started)
	if err == nil || errors.Is(err, dunnage.ErrNotFound) {
		return nil
	}
	failure := &remainsFailure{outcome: r.transientError("", err)}
	failure.Findings = allFindings(nil, result)
	errs := errorsOf(failure.Findings)
	if len(errs) > 0 {
		failure.Message = summarize(errs)
	}
	failure.forbidden = apierrors.IsForbidden(err) ||
		slices.ContainsFunc(errs, func(f plan.Finding) bool { return f.Code == code.Forbidden })
	failure.permanent = failure.forbidden || time.Since(run.started) >= options.Timeout
	return failure
}

// findRemaining returns the remains that still exist. If that cannot be found out, it returns all that the status lists.
func (r *reconciliation) findRemaining(ctx context.Context) []bundle.Ref {
	remaining, err := engine.Open(r.cluster, r.spec.Release).Remaining(ctx, r.remains())
	if err != nil {
		return r.spec.Outside.Refs
	}
	return remaining
}
