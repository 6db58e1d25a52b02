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

// The namespace waits for the removal of what lies outside it, so that removal is bounded.
const (
	// remainsRetries are made in about 15 s. A refusal may pass too, as Kubernetes clears the namespace.
	remainsRetries = 4
	// remainsTimeout is the longest time without progress. A finalizer's controller may have gone with the namespace.
	remainsTimeout = time.Minute
)

// namespaceIsGoing reports whether the object's namespace is being deleted.
func (p *pass) namespaceIsGoing(ctx context.Context) (bool, error) {
	if p.key.Namespace == "" {
		return false, nil
	}
	var namespace corev1.Namespace
	err := p.mgr.GetAPIReader().Get(ctx, client.ObjectKey{Name: p.key.Namespace}, &namespace)
	return namespace.DeletionTimestamp != nil, client.IgnoreNotFound(err)
}

// removeRemains carries out the deletion policy on what lies outside a namespace that is being deleted. It acts as the account,
// whose bindings elsewhere outlast its ServiceAccount. Whatever stays is named in a notice, and never keeps the namespace for long.
func (p *pass) removeRemains(ctx context.Context) (v verdict, blocked bool) {
	if len(p.Outside.Refs) == 0 {
		return v, false
	}
	if p.Deletion.Policy == v1.KeepRelease {
		return p.leaveNotice(ctx, p.findRemaining(ctx), "its deletion policy is Keep")
	}
	if p.Suspended {
		return p.leaveNotice(ctx, p.findRemaining(ctx), "it was suspended")
	}
	if p.Deletion.Policy == v1.ForgetRelease {
		remaining := p.findRemaining(ctx) // Afterwards nothing marks them as the release's.
		if failure := p.runOnRemains(ctx, p.remains()); failure != nil && p.retriesRemains(failure) {
			return failure.verdict, true
		}
		p.removeKeys(ctx)
		return p.leaveNotice(ctx, remaining, "its deletion policy is Forget")
	}

	// These go first and on their own, so that they stop blocking others whatever holds up the rest. The next run reports a failure.
	_ = p.runOnRemains(ctx, engine.Remains{OnlyDeadWebhooks: true})
	if v, held := p.hold(ctx); held {
		return v, true
	}
	cause := "a removal keeps such objects, or its account could not list them"
	if failure := p.runOnRemains(ctx, p.remains()); failure != nil {
		if p.retriesRemains(failure) {
			return failure.verdict, true
		}
		cause = "its removal failed: " + failure.Message
		if failure.forbidden && slices.ContainsFunc(p.Outside.Refs, meta.IsSecret) {
			// The account may lack no more than a place for the backup of its Secrets. The notice names whatever this run leaves.
			rest := p.remains()
			rest.KeepSecrets = true
			_ = p.runOnRemains(ctx, rest)
		}
	}
	p.removeKeys(ctx)
	return p.leaveNotice(ctx, p.findRemaining(ctx), cause)
}

// removeKeys only logs a failure, since a key that stays opens nothing.
func (p *pass) removeKeys(ctx context.Context) {
	if err := engine.Open(p.cluster, p.Release).RemoveKeys(ctx, p.remains()); err != nil {
		log.FromContext(ctx).Error(err, "Some encryption keys of the deleted namespace remain")
	}
}

func (p *pass) remains() engine.Remains {
	return engine.Remains{Known: p.Outside.Refs, Services: p.Outside.Services}
}

// remainsFailure is a run that did not finish. It is final if another try would end the same way.
type remainsFailure struct {
	verdict
	final, forbidden bool
}

func (p *pass) retriesRemains(failure *remainsFailure) bool {
	return !failure.final && p.retries < remainsRetries
}

func (p *pass) runOnRemains(ctx context.Context, remains engine.Remains) *remainsFailure {
	options := p.removalOptions()
	options.Timeout = min(cmp.Or(options.Timeout, remainsTimeout), remainsTimeout)
	r := p.follow(ctx, &options, v1.ReasonDeleting, "")
	defer r.stop()
	marked := engine.OfRemains(ctx, remains)
	var result *plan.Result
	var err error
	if p.Deletion.Policy == v1.ForgetRelease {
		result, err = p.library.Forget(marked, p.Release, dunnage.ForgetOptions{Options: options, To: dunnage.Kubectl})
	} else {
		result, err = p.library.Delete(marked, p.Release, dunnage.DeleteOptions{Options: options, CRDs: p.Deletion.CRDs})
	}
	p.metrics.ran(p.key, result.Outcome, r.started)
	if err == nil || errors.Is(err, dunnage.ErrNotFound) {
		return nil
	}
	failure := &remainsFailure{verdict: p.trouble("", err)}
	failure.Findings = findingsOf(nil, result)
	errs := errorsOf(failure.Findings)
	if len(errs) > 0 {
		failure.Message = summary(errs)
	}
	failure.forbidden = apierrors.IsForbidden(err) ||
		slices.ContainsFunc(errs, func(f plan.Finding) bool { return f.Code == code.Forbidden })
	failure.final = failure.forbidden || time.Since(r.started) >= options.Timeout
	return failure
}

// findRemaining falls back on all that the release was known to have.
func (p *pass) findRemaining(ctx context.Context) []bundle.Ref {
	remaining, err := engine.Open(p.cluster, p.Release).Remaining(ctx, p.remains())
	if err != nil {
		return p.Outside.Refs
	}
	return remaining
}
