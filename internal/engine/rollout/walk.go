// Package rollout carries a plan out. Walk starts each step as soon as its own prerequisites have finished, so that steps
// run side by side, and returns what became of each object. The function step.do leads from each job to its code.
//
// Every write has a precondition, so that it never replaces what the run has not seen. Whatever deletes an object or
// overwrites a value first passes package gate, and a CRD's spec changes only through package change.
package rollout

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/gate"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

// Options are the settings of a walk.
type Options struct {
	// WithExemption calls write, which stores a backup. If one of the release's own webhooks is down and
	// blocks that, or one of its policies denies it, it exempts the write and calls it again.
	WithExemption func(ctx context.Context, write func() error) error
	// Timeout is the longest time without progress.
	Timeout time.Duration
	// Emit receives the events. It must be safe for concurrent use.
	Emit func(plan.Event)
	// Lock is the release's lock. It is nil for a walk that only waits.
	Lock *lock.Lock
	// ChangeID identifies a change across its retries and its rollback, so that their backups are kept as one series.
	ChangeID string
	// DropRecord deletes the record and frees the lock.
	DropRecord func(context.Context) error
	// AwaitTurn, if set, is called before each step that has work, and returns once the runs of other releases have
	// done what the step needs. It calls waiting with the reason for each wait. An error fails the step.
	AwaitTurn func(ctx context.Context, step string, waiting func(message string)) error
	// Earlier is what was done before the walk, as when the namespace had to be created for the lock.
	Earlier model.Results
	// ReadHookLogs has the logs of each hook read when it ends, before a delete policy can remove its Pods.
	ReadHookLogs bool
}

// Outcome is how a walk ended.
type Outcome struct {
	// Err is nil if every step has finished.
	Err      error
	Results  model.Results
	Findings plan.Findings
	// Backups has the location of each backup that the walk made.
	Backups []string
	// HookLogs has an entry for each Pod or Job that was created as a hook, if Options.ReadHookLogs is set.
	HookLogs map[bundle.Ref][]plan.Log
	// Wrote is set if any write but a backup may have taken effect.
	Wrote bool
	// Final is set if a step has started that a rollback would not undo.
	Final bool
}

// walk is the state that the steps of one plan share.
type walk struct {
	*model.Plan
	Options
	cluster *kube.Cluster
	watcher *kube.Watcher
	gate    *gate.Gate
	// slots has an element for each step that has a slot. See takeSlot.
	slots chan struct{}
	// stop ends the context of every step.
	stop context.CancelCauseFunc
	// steps are by their IDs, and objects by their references in the plan.
	steps   map[string]*step
	objects map[bundle.Ref]*tracked
	// reportedUnlisted are the kinds that could not be searched for owner references, and that the walk has reported.
	// It needs no mutex, since the steps that move owner references run one after the other.
	reportedUnlisted []catalog.Unlisted

	// mu guards the fields below, and some of each step's.
	mu           sync.Mutex
	outcome      Outcome
	lastProgress time.Time
	running      sets.Set[*step]
	// interrupted are the steps that were running when the walk was stopped.
	interrupted []*step
}

// Walk carries a plan out. It stops at the first failure, and when the context ends. Writes that have been sent finish first.
func Walk(ctx context.Context, c *kube.Cluster, p *model.Plan, opts Options) Outcome {
	stepsCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	w := &walk{
		Plan:         p,
		Options:      opts,
		cluster:      c,
		watcher:      c.Watcher(stepsCtx),
		slots:        make(chan struct{}, kube.Width),
		stop:         stop,
		steps:        map[string]*step{},
		objects:      track(p.Items, opts.Earlier),
		lastProgress: time.Now(),
		running:      sets.New[*step](),
	}
	w.gate = w.openGate()
	for _, task := range p.Tasks {
		w.steps[task.ID] = &step{walk: w, Task: task, done: make(chan struct{}), stages: sets.New[string]()}
	}
	go w.stopWhenStalled(stepsCtx)
	err := w.runSteps(stepsCtx)
	if errors.As(err, new(stalledError)) {
		err = w.explainStall(ctx)
	}
	if err != nil {
		if ctx.Err() == nil {
			w.deleteHooksAfterFailure(ctx)
		}
		w.abandonFences(ctx)
	}
	w.outcome.Err = errors.Join(err, w.closeGate(ctx))
	w.outcome.Final = w.startedFinalStep()
	w.outcome.Results = w.results()
	return w.outcome
}

// runSteps returns once no step runs any more. If some have not finished, it returns the reason why the walk was stopped.
func (w *walk) runSteps(ctx context.Context) error {
	var group sync.WaitGroup
	urgent, rest := w.splitUrgent()
	for _, st := range urgent {
		if st.takeSlot(ctx) == nil {
			group.Go(func() { st.run(ctx) })
		}
	}
	for _, st := range rest {
		group.Go(func() { st.run(ctx) })
	}
	group.Wait()
	for _, st := range w.steps {
		if !st.finished() {
			return context.Cause(ctx)
		}
	}
	return nil
}

// splitUrgent returns the applies that can start at once and that other steps wait for, and then the other steps.
// With those applies first, the server establishes a CRD while it is busy with the objects that nothing waits for.
func (w *walk) splitUrgent() (urgent, rest []*step) {
	awaited := sets.New[string]()
	for _, task := range w.Tasks {
		for _, edge := range task.After {
			awaited.Insert(edge.Step)
		}
	}
	for _, task := range w.Tasks {
		_, applies := task.Job.(model.Apply)
		if applies && len(task.After) == 0 && awaited.Has(task.ID) {
			urgent = append(urgent, w.steps[task.ID])
		} else {
			rest = append(rest, w.steps[task.ID])
		}
	}
	return urgent, rest
}

func (w *walk) startedFinalStep() bool {
	for _, st := range w.steps {
		if job, ok := st.Job.(model.DeleteUnmanaged); ok && job.Final && st.started {
			return true
		}
	}
	return false
}

// anyRunning reports whether a running step matches. It calls matches with the walk's mutex locked.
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
	w.addFindings(f)
	w.Emit(plan.Event{Type: plan.EventNoted, Ref: f.Ref, Finding: &f})
}

func (w *walk) addFindings(findings ...plan.Finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outcome.Findings = append(w.outcome.Findings, findings...)
}
