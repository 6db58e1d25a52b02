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

// progressPace is the least time between two writes of what a run waits for.
const progressPace = 3 * time.Second

// progress follows one run. Until it is stopped, the pass belongs to whoever holds mu.
type progress struct {
	p       *pass
	attempt string
	started time.Time

	mu sync.Mutex
	// reason is empty for a run that is not shown.
	reason, title string
	waits         map[string]string
	timer         *time.Timer
	ended         bool
	// walked is set once the plan is being carried out, and waitsOnly if it has nothing to write.
	walked, waitsOnly bool
	// failures is zero until the run has failed, and then counts it with those before it.
	failures int64
}

// follow sets the options of a run to report to the object.
func (p *pass) follow(ctx context.Context, options *dunnage.Options, reason, attempt string) *progress {
	r := &progress{p: p, attempt: attempt, started: time.Now(), reason: reason, title: "waiting", waits: map[string]string{}}
	options.OnEvent = func(e plan.Event) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.note(ctx, e)
	}
	return r
}

func (r *progress) note(ctx context.Context, e plan.Event) {
	switch p := r.p; e.Type {
	case plan.EventWalking:
		r.begin(ctx, e.Plan)
	case plan.EventGoingBack:
		// Noted now, or a controller that is killed on the way back would start the same upgrade again.
		p.backOff(r, v1.ReasonWentBack, e.Message)
		r.title = "going back after a failure: " + e.Message
		clear(r.waits)
		r.show(ctx)
	case plan.EventWaiting:
		p.leave()
		if r.waits[e.Step] = e.Message; e.Ref != (bundle.Ref{}) {
			r.waits[e.Step] = e.Ref.String() + ": " + e.Message
		}
		r.showSoon(ctx)
	case plan.EventFinished, plan.EventFailed:
		if _, waited := r.waits[e.Step]; waited {
			delete(r.waits, e.Step)
			r.showSoon(ctx)
		}
	}
}

func (r *progress) begin(ctx context.Context, planned *plan.Plan) {
	if r.walked {
		return
	}
	clear(r.waits)
	p := r.p
	if r.walked, r.waitsOnly = true, !planned.HasChanges(); !r.waitsOnly {
		p.objects.Stop() // The run's own writes are no drift.
		p.notePlanned(planned)
		if r.title = fmt.Sprintf("%s to revision %d", planned.Operation, planned.To); planned.To == 0 {
			r.title = string(planned.Operation)
		}
		r.show(ctx)
		return
	}
	p.ran = p.ran || r.attempt != ""
	_, _ = p.watchObjects(ctx) // The end of the pass tries again, and reports.
	p.yieldToDrift()
	if r.title = "an object is not ready"; r.reason != "" && p.last.Reason != v1.ReasonNotReady {
		r.reason = v1.ReasonNotReady
	} else {
		r.reason = "" // The last wait has ended with more to say than this one begins with.
	}
}

func (r *progress) showSoon(ctx context.Context) {
	if r.timer != nil {
		return
	}
	r.timer = time.AfterFunc(progressPace, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.timer = nil; !r.ended {
			r.show(ctx)
		}
	})
}

func (r *progress) show(ctx context.Context) {
	if r.reason == "" {
		return
	}
	message := r.title
	if len(r.waits) > 0 {
		message += "; " + r.waits[slices.Min(slices.Collect(maps.Keys(r.waits)))]
	}
	if len(r.waits) > 1 {
		message += fmt.Sprintf(" (and %d more)", len(r.waits)-1)
	}
	if err := r.p.show(ctx, State{Reason: r.reason, Message: message}); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "cannot show a run's progress")
	}
}

// stop gives the pass back to its own goroutine.
func (r *progress) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
}

// end is stop for a run that was carried out. It reads the record as the run has left it.
func (r *progress) end(ctx context.Context, result *plan.Result) {
	r.stop()
	p := r.p
	p.metrics.ran(p.key, result.Outcome, r.started)
	if result.Outcome == plan.Done || result.Outcome == plan.WentBack {
		p.objects.Forget()
	}
	if r.walked && !r.waitsOnly {
		_ = p.readRecord(ctx) // The pass goes on without it.
	}
	if result.Outcome == plan.WentBack && p.read && p.rec == nil {
		p.Outside = Outside{} // A first install was rolled back.
	}
}
