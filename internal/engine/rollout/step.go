package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// step is one task of the plan while it is carried out. Each step has a goroutine of its own.
type step struct {
	*walk
	model.Task
	// done is closed once the step has succeeded. finishedAt is set before that.
	done       chan struct{}
	finishedAt time.Time
	started    bool
	hasSlot    atomic.Bool
	// backedUp is set once the step has a backup of its CRD's custom resources.
	backedUp bool
	// kept is set by a step that was to delete its object, and has found that the object must stay.
	kept bool

	// The walk's mutex guards the fields below.

	// waitMessage is the last reason that the step gave for waiting, and stages are those that its waits have reached.
	waitMessage string
	stages      sets.Set[string]
	// crashLooping is set while the step waits for a workload that is in a crash loop.
	crashLooping bool
	// explainTimeout, if set, says in full what the step is waiting for.
	explainTimeout func(context.Context) plan.Finding
}

// failure is an error that is reported as these findings. It is never retried.
type failure plan.Findings

func (f failure) Error() string { return f[0].Summary }

// failureOf returns the errors among some findings, of which there must be one.
func failureOf(findings plan.Findings) failure {
	return failure(slices.DeleteFunc(slices.Clone(findings), func(f plan.Finding) bool { return f.Severity != plan.Error }))
}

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

func (st *step) emit(eventType plan.EventType, message string) {
	if st.Action != plan.None && st.Action != plan.Gate {
		st.Emit(plan.Event{Type: eventType, Step: st.ID, Action: st.Action, Ref: st.Ref, Title: st.Title, Message: message})
	}
}

// run waits for the step's prerequisites, does its job, and lets the steps that wait for it go on.
func (st *step) run(ctx context.Context) {
	st.awaitPrerequisites(ctx)
	if ctx.Err() != nil {
		return
	}
	// A barrier only waits. An exemption is made by the engine, whenever one of its own writes needs it.
	hasWork := st.Job != nil && st.Action != plan.Gate && st.Action != plan.Exempt
	if hasWork && !st.work(ctx) {
		return
	}
	st.finishedAt = time.Now()
	close(st.done)
}

// work does the step's job, with its events, and reports whether that has succeeded.
func (st *step) work(ctx context.Context) bool {
	if !st.awaitTurn(ctx) {
		return false
	}
	if st.needsSlot() && st.takeSlot(ctx) != nil {
		return false
	}
	st.started = true
	st.setRunning(true)
	st.emit(plan.EventStarted, "")
	err := st.do(ctx)
	st.freeSlot()
	st.setRunning(false)
	if err != nil {
		st.fail(ctx, err)
		return false
	}
	var remark string
	if st.kept {
		remark = "kept"
	}
	st.emit(plan.EventFinished, remark)
	st.markProgress()
	return true
}

// awaitPrerequisites returns when the step may start, or the context has ended.
// A soft barrier gives up on its soft edges once the whole walk has been idle for the grace period.
func (st *step) awaitPrerequisites(ctx context.Context) {
	_, isSoftBarrier := st.Job.(model.SoftBarrier)
	var optional []*step
	for _, edge := range st.After {
		prerequisite := st.steps[edge.Step]
		if isSoftBarrier && edge.Soft {
			optional = append(optional, prerequisite)
			continue
		}
		select {
		case <-prerequisite.done:
		case <-ctx.Done():
			return
		}
	}
	for _, prerequisite := range optional {
		for !prerequisite.finished() {
			left := st.grace() - st.idleTime()
			if left <= 0 {
				return
			}
			select {
			case <-prerequisite.done:
			case <-time.After(left):
			case <-ctx.Done():
				return
			}
		}
	}
}

func (st *step) setRunning(running bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if running {
		st.running.Insert(st)
	} else {
		st.running.Delete(st)
	}
}

// stepFailed returns the finding for an error that has none of its own.
func (st *step) stepFailed(summary, hint string) plan.Finding {
	if st.Ref == (bundle.Ref{}) {
		summary = st.Title + ": " + summary
	}
	return plan.Finding{Severity: plan.Error, Code: code.StepFailed, Ref: st.Ref, Origin: st.Origin, Summary: summary, Hint: hint}
}

// fail reports the step's error and stops the walk. A step that has ended only because the walk was stopped is not reported.
func (st *step) fail(ctx context.Context, err error) {
	findings, hasFindings := errors.AsType[failure](err)
	if !hasFindings {
		if ctx.Err() != nil {
			st.mu.Lock()
			defer st.mu.Unlock()
			st.interrupted = append(st.interrupted, st)
			return
		}
		findings = failure{st.stepFailed(err.Error(), "")}
	}
	st.addFindings(findings...)
	st.emit(plan.EventFailed, findings.Error())
	st.stop(fmt.Errorf("%s failed", st.name()))
}

func (st *step) do(ctx context.Context) error {
	switch job := st.Job.(type) {
	case model.Apply:
		return st.apply(ctx, st.objectOf(job.Item))
	case model.Claim:
		return st.claimOnly(ctx, st.objectOf(job.Item))
	case model.UpgradeCRD:
		return st.upgradeCRD(ctx, st.objectOf(job.Item), job)
	case model.MoveOwnerReferences:
		return st.moveOwnerReferences(ctx, job.Move)
	case model.RunHook:
		return st.runHook(ctx, st.objectOf(job.Item), job.Form)
	case model.Repair:
		return st.repair(ctx, job)
	case model.AwaitReady:
		return st.awaitReady(ctx, job)
	case model.AwaitKind:
		return st.awaitKind(ctx, job)
	case model.AwaitWebhook:
		return st.awaitWebhook(ctx, job)
	case model.AwaitAdmission:
		return st.awaitAdmission(ctx, job)
	case model.AwaitConversionWebhook:
		return st.awaitConversionWebhook(ctx, job)
	case model.MoveNodePorts:
		return st.moveNodePorts(ctx, job)
	case model.Backup:
		return st.gate.BackUpPlanned(ctx)
	case model.Delete:
		return st.delete(ctx, st.objectOf(job.Item))
	case model.DeleteNamespace:
		return st.deleteNamespace(ctx, st.objectOf(job.Item), job.Check)
	case model.DeleteUnmanaged:
		return st.deleteUnmanaged(ctx, job.Objects)
	case model.DeleteStuckPod:
		return st.deleteStuckPod(ctx, job)
	case model.Orphan:
		return st.orphan(ctx, job)
	case model.Detach:
		return st.detachConversionWebhook(ctx, job.CRD.Name)
	case model.RemoveServiceCalls:
		return st.removeServiceCalls(ctx, job)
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
