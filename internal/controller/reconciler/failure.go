package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

// maxDoublings limits how often the delay after a failed run doubles.
const maxDoublings = 6

// runFailed returns the outcome of a run that returned an error, and starts a back-off if the bundle is to blame.
func (r *reconciliation) runFailed(ctx context.Context, run *runTracker, result *plan.Result, err error, fromLoad plan.Findings) outcome {
	out := r.transientError(v1.ReasonError, err)
	out.Message = describeFailure(err, result.Findings)
	serverError := run.failures == 0 && kube.Transient(err)
	switch {
	case result.Outcome == plan.WentBack:
		out = r.startBackOff(run, v1.ReasonWentBack, out.Message)
	case errors.Is(err, dunnage.ErrRefused):
		out.Reason, out.Message, out.Stalled = v1.ReasonRefused, summarize(result.Plan.Findings), true
		out.transient = mayBeTransient(result.Plan.Findings)
	case ctx.Err() != nil, !run.executing, errors.Is(err, lock.ErrLost), serverError:
		// Nothing suggests that the bundle is at fault, so the run is retried soon.
	default:
		out = r.startBackOff(run, v1.ReasonFailed, out.Message)
	}
	out.Findings = allFindings(fromLoad, result)
	return out
}

// startBackOff records in Spec.Failure that a run has failed. A run counts once, however often this is called for it.
func (r *reconciliation) startBackOff(run *runTracker, reason, message string) outcome {
	if run.failures == 0 {
		run.failures = 1
		if last := r.spec.Failure; last != nil && last.Attempt == run.attempt {
			run.failures += min(max(last.Count, 0), math.MaxInt32) // The count comes from the status, which others can write too.
		}
	}
	interval := cmp.Or(r.spec.RetryInterval, defaultInterval)
	backoff := kube.Backoff{First: interval, Max: interval << maxDoublings, NoJitter: true}
	delay := backoff.Delay(int(run.failures - 1))
	r.spec.Failure = &v1.Failure{
		Attempt: run.attempt,
		Count:   run.failures,
		RetryAt: metav1.NewTime(time.Now().Add(delay + time.Second).Truncate(time.Second)),
		Reason:  reason,
		Message: r.publicMessage(message),
	}
	return r.backOffOutcome()
}

// activeBackOff reports whether this attempt has failed before and must still wait. A different attempt clears the back-off.
func (r *reconciliation) activeBackOff(attempt string) (out outcome, active bool) {
	if r.spec.Failure != nil && r.spec.Failure.Attempt != attempt {
		r.spec.Failure = nil
	}
	if r.spec.Failure == nil || !time.Now().Before(r.spec.Failure.RetryAt.Time) {
		return outcome{}, false
	}
	out = r.backOffOutcome()
	out.Unchanged = true
	return out, true
}

func (r *reconciliation) backOffOutcome() outcome {
	failure := r.spec.Failure
	return outcome{
		Status:    Status{Reason: failure.Reason, Message: failure.Message, Stalled: true},
		requeueAt: earlier(r.nextInterval(), failure.RetryAt.Time),
	}
}

// mayBeTransient reports whether a refusal has a cause that can go away without any watch noticing, such as a missing permission or kind.
func mayBeTransient(findings plan.Findings) bool {
	unwatched := []plan.Code{
		code.Forbidden, code.Unreadable, code.UnknownKind, code.NoNamespace, code.Terminating,
		code.Denied, code.ControllerDown, code.Reconciled, code.Controlled,
	}
	return slices.ContainsFunc(errorsOf(findings), func(f plan.Finding) bool { return slices.Contains(unwatched, f.Code) })
}

// allFindings returns the findings of the load, the plan and the run, in that order.
func allFindings(fromLoad plan.Findings, result *plan.Result) plan.Findings {
	if result.Plan == nil {
		return slices.Concat(fromLoad, result.Findings)
	}
	return slices.Concat(fromLoad, result.Plan.Findings, result.Findings)
}

func errorsOf(findings plan.Findings) plan.Findings {
	return slices.DeleteFunc(slices.Clone(findings), func(f plan.Finding) bool { return f.Severity != plan.Error })
}

// describeFailure joins a run's error, which names the step that failed, with the run's findings, which say why.
func describeFailure(err error, findings plan.Findings) string {
	if len(errorsOf(findings)) == 0 {
		return err.Error()
	}
	return err.Error() + "; " + summarize(findings)
}

// summarize describes the first error among the findings, and counts the other errors.
func summarize(findings plan.Findings) string {
	errs := errorsOf(findings)
	if len(errs) == 0 {
		return "refused"
	}
	first := errs[0]
	text := string(first.Code) + ": "
	if first.Ref != (bundle.Ref{}) {
		text += first.Ref.String() + ": "
	} else if first.Origin.File != "" {
		text += first.Origin.String() + ": "
	}
	text += first.Summary
	if len(errs) > 1 {
		text += fmt.Sprintf(" (and %d more)", len(errs)-1)
	}
	return text
}
