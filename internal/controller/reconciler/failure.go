package reconciler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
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

// maxDoublings bounds the back-off.
const maxDoublings = 6

// failed judges a run that gave an error.
func (p *pass) failed(ctx context.Context, r *progress, result *plan.Result, err error, known plan.Findings) verdict {
	v := p.trouble(v1.ReasonError, err)
	if errs := errorsOf(result.Findings); len(errs) > 0 && !strings.Contains(v.Message, errs[0].Summary) {
		v.Message += "; " + summary(errs)
	}
	switch {
	case result.Outcome == plan.WentBack:
		v = p.backOff(r, v1.ReasonWentBack, v.Message)
	case errors.Is(err, dunnage.ErrRefused):
		findings := result.Plan.Findings
		v.Reason, v.Message, v.Stalled, v.passing = v1.ReasonRefused, summary(findings), true, mayPass(findings)
	case ctx.Err() != nil, !r.walked, errors.Is(err, lock.ErrLost), r.failures == 0 && kube.Transient(err):
		// Nothing is known against the bundle.
	default:
		v = p.backOff(r, v1.ReasonFailed, v.Message)
	}
	v.Findings = findingsOf(known, result)
	return v
}

// backOff notes that a run has failed. It counts each run once.
func (p *pass) backOff(r *progress, reason, message string) verdict {
	if r.failures == 0 {
		if r.failures = 1; p.Failure != nil && p.Failure.Attempt == r.attempt {
			r.failures += min(max(p.Failure.Count, 0), math.MaxInt32) // Others may write the status too.
		}
	}
	pause := cmp.Or(p.RetryInterval, defaultInterval) << min(r.failures-1, maxDoublings)
	p.Failure = &v1.Failure{
		Attempt: r.attempt, Count: r.failures, RetryAt: metav1.NewTime(time.Now().Add(pause + time.Second).Truncate(time.Second)),
		Reason: reason, Message: fmt.Sprintf("%.*s", maxMessage, p.secrets.Text(message)),
	}
	return p.remembered()
}

func (p *pass) backingOff(attempt string) (v verdict, waits bool) {
	if p.Failure != nil && p.Failure.Attempt != attempt {
		p.Failure = nil
	}
	if p.Failure == nil || !time.Now().Before(p.Failure.RetryAt.Time) {
		return v, false
	}
	v = p.remembered()
	v.Unchanged = true
	return v, true
}

func (p *pass) remembered() verdict {
	return verdict{State: State{Reason: p.Failure.Reason, Message: p.Failure.Message, Stalled: true}, next: earlier(p.atInterval(), p.Failure.RetryAt.Time)}
}

// mayPass reports whether a refusal may have a cause that no watch sees, such as a missing right or kind.
func mayPass(findings plan.Findings) bool {
	unseen := []plan.Code{code.Forbidden, code.Unreadable, code.UnknownKind, code.NoNamespace, code.Terminating, code.Denied, code.ControllerDown, code.Reconciled, code.Controlled}
	return slices.ContainsFunc(findings, func(f plan.Finding) bool { return f.Severity == plan.Error && slices.Contains(unseen, f.Code) })
}

func findingsOf(known plan.Findings, result *plan.Result) plan.Findings {
	if result.Plan == nil {
		return slices.Concat(known, result.Findings)
	}
	return slices.Concat(known, result.Plan.Findings, result.Findings)
}

func errorsOf(findings plan.Findings) plan.Findings {
	return slices.DeleteFunc(slices.Clone(findings), func(f plan.Finding) bool { return f.Severity != plan.Error })
}

// summary gives the first error, and counts the others.
func summary(findings plan.Findings) string {
	errs := errorsOf(findings)
	if len(errs) == 0 {
		return "refused"
	}
	f, text := errs[0], string(errs[0].Code)+": "
	if f.Ref != (bundle.Ref{}) {
		text += f.Ref.String() + ": "
	} else if f.Origin.File != "" {
		text += f.Origin.String() + ": "
	}
	if text += f.Summary; len(errs) > 1 {
		text += fmt.Sprintf(" (and %d more)", len(errs)-1)
	}
	return text
}
