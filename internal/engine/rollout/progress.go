package rollout

import (
	"context"
	"fmt"
	"time"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// maxGrace is how long a run waits for what may never come: a kind that nothing declares,
// a webhook that may be skipped, or a workload that may need a later hook.
const maxGrace = 30 * time.Second

// stalledError is the cause with which the timeout ends a walk.
type stalledError struct{ timeout time.Duration }

func (e stalledError) Error() string { return fmt.Sprintf("no progress for %s", e.timeout) }

// stopWhenStalled stops the walk once no step has made progress for the length of the timeout.
func (w *walk) stopWhenStalled(ctx context.Context) {
	for {
		left := w.Timeout - w.idleTime()
		if left <= 0 {
			w.stop(stalledError{w.Timeout})
		}
		if kube.Sleep(ctx, left) != nil {
			return
		}
	}
}

func (w *walk) idleTime() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.lastProgress)
}

// markProgress starts the timeout again.
func (w *walk) markProgress() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastProgress = time.Now()
}

// suspendTimeout marks progress until resume is called or the context ends.
// It is for work that reports no progress, and that has a time limit of its own.
func (w *walk) suspendTimeout(ctx context.Context) (resume context.CancelFunc) {
	ctx, resume = context.WithCancel(ctx)
	go func() {
		for kube.Sleep(ctx, w.Timeout/4) == nil {
			w.markProgress()
		}
	}()
	return resume
}

// grace is maxGrace, shortened so that it ends before the timeout does.
func (w *walk) grace() time.Duration { return min(maxGrace, w.Timeout*3/4) }

// reportWaiting tells the user why the step is still waiting. The message is a whole clause, in lower case.
// The stage is never shown: the first time that a step reaches a stage counts as progress.
func (st *step) reportWaiting(message, stage string) {
	st.mu.Lock()
	changed := message != st.waitMessage
	st.waitMessage = message
	if !st.stages.Has(stage) {
		st.stages.Insert(stage)
		st.lastProgress = time.Now()
	}
	st.mu.Unlock()
	if changed {
		st.emit(plan.EventWaiting, message)
	}
}

// reportCount reports the progress of work on many objects, about fifty times in all.
func (st *step) reportCount(activity string, done, total int) {
	const reports = 50
	st.markProgress()
	due := done >= total || done%max(1, total/reports) == 0
	if done > 0 && due {
		st.reportWaiting(fmt.Sprintf("%s: %d of %d", activity, done, max(done, total)), activity)
	}
}

// onTimeout sets the function that will explain the step's present wait if the walk times out.
func (st *step) onTimeout(explain func(context.Context) plan.Finding) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.explainTimeout = explain
}
