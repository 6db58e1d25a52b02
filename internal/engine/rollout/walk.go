// Package rollout walks a plan: it starts each task once its own prerequisites
// hold, side by side, and is the only package that writes a release's objects.
package rollout

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/gate"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

// grace is how long the run waits for what may never come: an undeclared kind,
// a webhook that may be skipped, a workload that may need a later hook.
const grace = 30 * time.Second

// Options are the settings of a walk.
type Options struct {
	// PastOwnWebhooks makes a write of a backup, and exempts it from a webhook of the release that is down.
	PastOwnWebhooks func(ctx context.Context, write func() error) error
	// Timeout is the longest time without progress.
	Timeout time.Duration
	// Emit receives the events. It must be safe for concurrent use.
	Emit func(plan.Event)
	// Lock is nil for a walk that only waits.
	Lock *lock.Lock
	// Aim is what the run's backups are for, as backup.Request has it.
	Aim string
	// DropRecord deletes the record and frees the lock.
	DropRecord func(context.Context) error
	// Earlier is what was done before the walk, as when the namespace had to be created for the lock.
	Earlier model.Results
}

// Outcome is how a walk ended.
type Outcome struct {
	// Err is nil if every task has finished.
	Err      error
	Results  model.Results
	Findings plan.Findings
	Backups  []string
	// Wrote is set if any write but a backup may have taken effect.
	Wrote bool
	// Final is set if a task has started that going back would not undo.
	Final bool
}

// stalled is the cause with which the timeout ends a walk.
type stalled time.Duration

func (d stalled) Error() string { return fmt.Sprintf("no progress for %s", time.Duration(d)) }

type walk struct {
	*model.Plan
	Options
	c       *kube.Cluster
	watcher *kube.Watcher
	gate    *gate.Gate
	// slots bounds the steps that write, and reads the requests of those that wait. Thousands
	// may wait at once, and on a slow server their reads would crowd out the renewal of the lock.
	slots, reads chan struct{}
	stop         context.CancelCauseFunc
	steps        map[string]*step
	objects      map[bundle.Ref]*tracked

	mu       sync.Mutex
	outcome  Outcome
	progress time.Time
	running  map[*step]bool
	// unsearched are the kinds that could not be searched for owner references, and that the walk has reported.
	unsearched []catalog.Unlisted
	// cut are the steps that were waiting when the walk was stopped.
	cut []*step
}

// Walk carries the tasks out. It stops at the first failure, and when the
// context ends; writes that are under way are finished first.
func Walk(ctx context.Context, c *kube.Cluster, p *model.Plan, opts Options) Outcome {
	tasks := p.Tasks
	outer := ctx
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	w := &walk{Plan: p, objects: objectsOf(p.Items, opts.Earlier), Options: opts, c: c, watcher: c.Watcher(ctx), slots: make(chan struct{}, kube.Width), reads: make(chan struct{}, kube.Width), stop: stop,
		steps: map[string]*step{}, running: map[*step]bool{}, progress: time.Now()}
	w.gate = w.openGate()
	for _, task := range tasks {
		w.steps[task.ID] = &step{walk: w, Task: task, done: make(chan struct{})}
	}
	go w.watchdog(ctx)
	var group sync.WaitGroup
	first, rest := w.leaders(tasks)
	for _, st := range first {
		if st.acquire(ctx) == nil {
			group.Go(func() { st.run(ctx) })
		}
	}
	for _, st := range rest {
		group.Go(func() { st.run(ctx) })
	}
	group.Wait()

	for _, st := range w.steps {
		if !st.finished() {
			w.outcome.Err = context.Cause(ctx)
		}
		if job, ok := st.Job.(model.DeleteUnmanaged); ok && job.Final && st.started {
			w.outcome.Final = true
		}
	}
	if errors.As(w.outcome.Err, new(stalled)) {
		w.outcome.Err = w.explainStall(outer)
	}
	if w.outcome.Err != nil && outer.Err() == nil {
		w.clearHooks(outer)
	}
	if w.outcome.Err != nil {
		w.abandonFences(outer)
	}
	w.outcome.Err = errors.Join(w.outcome.Err, w.closeGate(outer))
	w.outcome.Results = w.results()
	return w.outcome
}

// leaders returns the writes that can start at once and that others wait for, and then the rest. With
// those first, the server takes up a CRD while it is busy with objects that nothing waits for.
func (w *walk) leaders(tasks []model.Task) (first, rest []*step) {
	awaited := map[string]bool{}
	for _, task := range tasks {
		for _, edge := range task.After {
			awaited[edge.Step] = true
		}
	}
	for _, task := range tasks {
		if _, applies := task.Job.(model.Apply); applies && len(task.After) == 0 && awaited[task.ID] {
			first = append(first, w.steps[task.ID])
		} else {
			rest = append(rest, w.steps[task.ID])
		}
	}
	return first, rest
}

func (w *walk) watchdog(ctx context.Context) {
	for {
		left := w.Timeout - w.idle()
		if left <= 0 {
			w.stop(stalled(w.Timeout))
		}
		if kube.Sleep(ctx, left) != nil {
			return
		}
	}
}

func (w *walk) idle() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return time.Since(w.progress)
}

func (w *walk) advance() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progress = time.Now()
}

// patience is the grace, cut down so that it ends before the timeout does.
func (w *walk) patience() time.Duration { return min(grace, w.Timeout*3/4) }

// anyRunning reports whether a running step matches. The walk's lock is held meanwhile.
func (w *walk) anyRunning(matches func(*step) bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for st := range w.running {
		if matches(st) {
			return true
		}
	}
	return false
}

// note reports a finding that does not stop the walk.
func (w *walk) note(f plan.Finding) {
	w.record(f)
	w.Emit(plan.Event{Type: plan.EventNoted, Ref: f.Ref, Finding: &f})
}

func (w *walk) record(findings ...plan.Finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outcome.Findings = append(w.outcome.Findings, findings...)
}

// keepAlive counts as progress until the context ends.
func (w *walk) keepAlive(ctx context.Context) {
	for kube.Sleep(ctx, w.Timeout/4) == nil {
		w.advance()
	}
}
