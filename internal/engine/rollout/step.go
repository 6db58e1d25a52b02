package rollout

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// step is a task on its way through the walk.
type step struct {
	*walk
	model.Task
	// done is closed once the step has succeeded, at the time in ended.
	done  chan struct{}
	ended time.Time
	// slot is set while the step counts against the number of requests under way.
	slot              atomic.Bool
	started, backedUp bool

	// instead says what a step did that has finished without its action.
	instead string

	// The walk's lock guards the rest.
	message string
	stages  map[string]bool
	// crashing is set while the step waits for a workload that is in a crash loop.
	crashing bool
	// stuck, if set, says in full what the step was waiting for when time ran out.
	stuck func(context.Context) plan.Finding
}

// failure is an error that has findings of its own.
type failure plan.Findings

func (f failure) Error() string { return f[0].Summary }

func (st *step) finished() bool {
	select {
	case <-st.done:
		return true
	default:
		return false
	}
}

func (st *step) name() string {
	if st.Ref == (bundle.Ref{}) {
		return st.Title
	}
	return st.Ref.String()
}

func (st *step) emit(kind plan.EventType, message string) {
	if st.Action != plan.None && st.Action != plan.Gate {
		st.Emit(plan.Event{Type: kind, Step: st.ID, Action: st.Action, Ref: st.Ref, Title: st.Title, Message: message})
	}
}

func (st *step) run(ctx context.Context) {
	if !st.awaitPrerequisites(ctx) {
		return
	}
	// The engine makes an exemption, whenever one of its own writes needs it.
	if st.Job != nil && st.Action != plan.Gate && st.Action != plan.Exempt {
		// A wait for a known kind only watches, and need not queue behind the writes.
		if wait, ok := st.Job.(model.AwaitReady); (!ok || wait.Item.KindPending) && st.acquire(ctx) != nil {
			return
		}
		st.started = true
		st.setRunning(true)
		st.emit(plan.EventStarted, "")
		err := st.do(ctx)
		st.release()
		if st.setRunning(false); err != nil {
			st.fail(ctx, err)
			return
		}
		st.emit(plan.EventFinished, st.instead)
		st.advance()
	}
	st.ended = time.Now()
	close(st.done)
}

func (st *step) awaitPrerequisites(ctx context.Context) bool {
	_, lull := st.Job.(model.SoftBarrier)
	for _, soft := range []bool{false, true} {
		for _, edge := range st.After {
			for edge.Soft == soft && !st.steps[edge.Step].finished() {
				var check <-chan time.Time
				if lull && soft {
					if check = time.After(st.patience() - st.idle()); st.idle() >= st.patience() {
						return ctx.Err() == nil
					}
				}
				select {
				case <-st.steps[edge.Step].done:
				case <-check:
				case <-ctx.Done():
					return false
				}
			}
		}
	}
	return ctx.Err() == nil
}

func (st *step) setRunning(running bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.running[st] = true; !running {
		delete(st.running, st)
	}
}

func (st *step) acquire(ctx context.Context) error {
	if !st.slot.Load() {
		select {
		case st.slots <- struct{}{}:
			st.slot.Store(true)
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		st.release()
	}
	return context.Cause(ctx)
}

func (st *step) release() {
	if st.slot.Swap(false) {
		<-st.slots
	}
}

// waiting says what the step waits for. A stage that it has not been at before counts as progress.
func (st *step) waiting(message, stage string) {
	st.mu.Lock()
	changed := message != st.message
	if st.stages == nil {
		st.stages = map[string]bool{}
	}
	if !st.stages[stage] {
		st.stages[stage], st.progress = true, time.Now()
	}
	st.message = message
	st.mu.Unlock()
	if changed {
		st.emit(plan.EventWaiting, message)
	}
}

func (st *step) ifStuck(explain func(context.Context) plan.Finding) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.stuck = explain
}

// pause waits without holding up other steps.
func (st *step) pause(ctx context.Context, d time.Duration) error {
	st.release()
	if err := kube.Sleep(ctx, d); err != nil {
		return err
	}
	return st.acquire(ctx)
}

func (st *step) finding(c plan.Code, summary, hint string) plan.Finding {
	if st.Ref == (bundle.Ref{}) {
		summary = st.Title + ": " + summary
	}
	return plan.Finding{Severity: plan.Error, Code: c, Ref: st.Ref, Origin: st.Origin, Summary: summary, Hint: hint}
}

func (st *step) fail(ctx context.Context, err error) {
	var own failure
	switch {
	case errors.As(err, &own):
	case ctx.Err() != nil:
		st.mu.Lock()
		st.cut = append(st.cut, st)
		st.mu.Unlock()
		return
	default:
		own = failure{st.finding(code.StepFailed, err.Error(), "")}
	}
	st.record(own...)
	st.emit(plan.EventFailed, own.Error())
	st.stop(fmt.Errorf("%s failed", st.name()))
}

func (st *step) do(ctx context.Context) error {
	switch job := st.Job.(type) {
	case model.Apply:
		return st.apply(ctx, st.objectOf(job.Item))
	case model.Claim:
		return st.claimAsItIs(ctx, st.objectOf(job.Item))
	case model.UpgradeCRD:
		return st.reshape(ctx, st.objectOf(job.Item), job)
	case model.MoveOwnerReferences:
		return st.repoint(ctx, job.Move)
	case model.RunHook:
		return st.runHook(ctx, st.objectOf(job.Item), job.Form)
	case model.AwaitReady:
		return st.awaitReady(ctx, job)
	case model.AwaitKind:
		return st.awaitKind(ctx, job)
	case model.AwaitWebhook:
		return st.awaitWebhook(ctx, job)
	case model.AwaitConversionWebhook:
		return st.awaitConverter(ctx, job)
	case model.Backup:
		return st.gate.BackUpPlanned(ctx)
	case model.Delete:
		return st.delete(ctx, st.objectOf(job.Item))
	case model.DeleteNamespace:
		return st.deleteNamespace(ctx, st.objectOf(job.Item), job.Check)
	case model.DeleteUnmanaged:
		return st.deleteResidents(ctx, job.Objects)
	case model.Orphan:
		return st.orphan(ctx, job)
	case model.Detach:
		return st.detach(ctx, job.CRD)
	case model.RemoveServiceCalls:
		return st.unhook(ctx, job)
	case model.Unclaim:
		return st.unclaim(ctx, st.objectOf(job.Item))
	case model.Restore:
		return st.restore(ctx, st.objectOf(job.Item))
	case model.Forget:
		return st.forget(ctx, st.objectOf(job.Item), job.Shared)
	case model.DropRecord:
		return st.DropRecord(context.WithoutCancel(ctx))
	}
	return fmt.Errorf("unknown job %T", st.Job)
}
