package rollout

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/plan"
)

// customWait is the wait for one custom resource. What its status shows is not what ends the run: see health.Effect.
type customWait struct {
	// known is the object as this run wrote it, or found it.
	known          *unstructured.Unstructured
	needsCondition bool
	// specChanged is set if the run's write made a new generation.
	specChanged bool
	// patient is set during the first part of the wait, in which a controller has time to answer.
	patient bool
	// latest is the last state that was judged, and shown the verdict on it.
	latest *unstructured.Unstructured
	shown  health.Verdict
}

// awaitCustomResource waits for a custom resource. One that need not become ready gets the grace period, and then a warning.
func (st *step) awaitCustomResource(ctx context.Context, item *tracked, known *unstructured.Unstructured, needsCondition bool) error {
	wait := &customWait{known: known, latest: known, needsCondition: needsCondition}
	wait.specChanged = item.Live != nil && item.Live.GetGeneration() < known.GetGeneration()

	// A run with no changes gives no controller anything new to answer, unless the object has only just been created.
	isNew := time.Since(known.GetCreationTimestamp().Time) < st.grace()
	awaitsFirstStatus := isNew && health.Of(known, needsCondition).Silent
	if !st.HasChanges() && !awaitsFirstStatus {
		return st.awaitHealth(ctx, item, known, wait.judge)
	}

	graceCtx, cancel := context.WithTimeout(ctx, st.grace())
	defer cancel()
	wait.patient = true
	err := st.awaitHealth(graceCtx, item, known, wait.judge)
	graceIsOver := graceCtx.Err() != nil && ctx.Err() == nil
	if err == nil || !graceIsOver {
		return err
	}
	wait.patient = false
	if err := st.awaitHealth(ctx, item, wait.latest, wait.judge); err != nil {
		return err
	}
	if wait.shown.Effect() == health.Linger {
		const hint = "The run went on without it. To make a run wait for it, give it a readiness rule."
		st.note(item.Finding(plan.Warning, code.NotReady, "is not known to be ready: "+wait.shown.Message, hint))
	}
	return nil
}

// judge returns ready if the wait is over, and failing only if the run has failed.
func (w *customWait) judge(live *unstructured.Unstructured) health.Verdict {
	w.latest, w.shown = live, health.Of(live, w.needsCondition)
	verdict := health.Verdict{Health: plan.Progressing, Message: w.shown.Message, Stage: w.shown.Stage}
	switch w.shown.Effect() {
	case health.Proceed:
		verdict.Health = plan.Ready
	case health.Linger:
		if !w.patient {
			verdict.Health = plan.Ready
		}
	case health.Fail:
		if w.mayBeCured(live) {
			verdict.Message = "its controller has not reported since the change; before that, " + verdict.Message
		} else {
			verdict.Health = plan.Failing
		}
	case health.Wait:
	}
	return verdict
}

// mayBeCured reports whether a failure is from before this run, which may be its cure. If the spec has changed, only a new
// report counts. If it has not, the cure may be a new controller or a Secret, and the old report counts after the grace period.
func (w *customWait) mayBeCured(live *unstructured.Unstructured) bool {
	awaitsAnswer := w.specChanged || w.patient
	return awaitsAnswer && health.SameReport(w.known, live)
}
