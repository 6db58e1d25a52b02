package reconciler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// progressInterval is the least time between two status updates that only say what a run is waiting for.
const progressInterval = 3 * time.Second

// runTracker receives the events of one run of the library, and reports its progress in the object's status.
// The events arrive on other goroutines. Until stop is called, mu therefore guards the reconciliation too.
type runTracker struct {
	owner *reconciliation
	// attempt is bundleInfo.attempt, or its equivalent for a removal. It is empty for a run that has no back-off.
	attempt string
	started time.Time

	mu sync.Mutex
	// reason is the reason in the status while the run lasts. If it is empty, progress is not reported.
	reason string
	// title begins the status's message.
	title string
	// waits says what each step is waiting for, by the step's ID.
	waits   map[string]string
	timer   *time.Timer
	stopped bool
	// executing is set once the plan is being carried out. waitsOnly is set if that plan has nothing to write.
	executing, waitsOnly bool
	// failures is zero until the run fails. It then counts this run and the earlier failures of the same attempt.
	failures int64
}

// trackRun sets options.OnEvent, so that the run reports to the returned tracker.
func (r *reconciliation) trackRun(ctx context.Context, options *dunnage.Options, reason, attempt string) *runTracker {
	t := &runTracker{owner: r, attempt: attempt, started: time.Now(), reason: reason, title: "waiting", waits: map[string]string{}}
	options.OnEvent = func(event plan.Event) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.handle(ctx, event)
	}
	return t
}

func (t *runTracker) handle(ctx context.Context, event plan.Event) {
	switch event.Type {
	case plan.EventWalking:
		t.beginExecution(ctx, event.Plan)
	case plan.EventGoingBack:
		// The failure is stored now. Otherwise a controller that is killed during the rollback would start the same upgrade again.
		t.owner.startBackOff(t, v1.ReasonWentBack, event.Message)
		t.title = "rolling back after a failure: " + event.Message
		clear(t.waits)
		t.report(ctx)
	case plan.EventWaiting:
		t.owner.releaseSlot()
		t.waits[event.Step] = event.Message
		if event.Ref != (bundle.Ref{}) {
			t.waits[event.Step] = event.Ref.String() + ": " + event.Message
		}
		t.reportSoon(ctx)
	case plan.EventFinished, plan.EventFailed:
		if _, waited := t.waits[event.Step]; waited {
			delete(t.waits, event.Step)
			t.reportSoon(ctx)
		}
	}
}

func (t *runTracker) beginExecution(ctx context.Context, planned *plan.Plan) {
	if t.executing {
		return // This is the plan of the automatic rollback.
	}
	clear(t.waits)
	t.executing, t.waitsOnly = true, !planned.HasChanges()
	if t.waitsOnly {
		t.beginWaiting(ctx)
		return
	}
	t.owner.watches.objects.Stop() // The run's own writes are not drift.
	t.owner.trackPlannedObjects(planned)
	t.title = string(planned.Operation)
	if planned.To != 0 {
		t.title += fmt.Sprintf(" to revision %d", planned.To)
	}
	t.report(ctx)
}

// beginWaiting prepares for a run that only waits for readiness. Drift must still be noticed while it waits.
func (t *runTracker) beginWaiting(ctx context.Context) {
	r := t.owner
	if t.attempt != "" {
		r.ranDesired = true
	}
	_, _ = r.watchObjects(ctx) // sync calls this again after the run, and reports any problem.
	r.interruptOnDrift()
	t.title = "an object is not ready"
	if r.lastStatus.Reason == v1.ReasonNotReady {
		t.reason = "" // The status has the diagnosis from the end of the last wait, which says more than this one can yet.
	} else if t.reason != "" {
		t.reason = v1.ReasonNotReady
	}
}

func (t *runTracker) reportSoon(ctx context.Context) {
	if t.timer != nil {
		return
	}
	t.timer = time.AfterFunc(progressInterval, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.timer = nil
		if !t.stopped {
			t.report(ctx)
		}
	})
}

func (t *runTracker) report(ctx context.Context) {
	if t.reason == "" {
		return
	}
	message := t.title
	if len(t.waits) > 0 {
		message += "; " + t.waits[slices.Min(slices.Collect(maps.Keys(t.waits)))]
	}
	if len(t.waits) > 1 {
		message += fmt.Sprintf(" (and %d more)", len(t.waits)-1)
	}
	if err := t.owner.writeStatus(ctx, Status{Reason: t.reason, Message: message}); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "Cannot write a run's progress to the status")
	}
}

// stop ends the reports. Afterwards only the worker's goroutine uses the reconciliation.
func (t *runTracker) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
}

// finish stops the reports, updates the metrics, and reads the record as the run has left it.
func (t *runTracker) finish(ctx context.Context, result *plan.Result) {
	t.stop()
	r := t.owner
	r.metrics.observeRun(r.key, result.Outcome, t.started)
	if result.Outcome == plan.Done || result.Outcome == plan.WentBack {
		r.watches.objects.Forget()
	}
	if t.executing && !t.waitsOnly {
		_ = r.readRecord(ctx) // On failure recordRead is false, and the reconciliation continues without the record.
	}
	if result.Outcome == plan.WentBack && r.recordRead && r.record == nil {
		r.spec.Outside = Outside{} // A first install was rolled back.
	}
}
