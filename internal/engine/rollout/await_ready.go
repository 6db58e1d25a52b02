package rollout

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

var (
	// errFailing ends the wait for an object whose status says that it has failed.
	errFailing = errors.New("it has failed")
	// errCrashLoop ends the wait for a workload whose container keeps crashing.
	errCrashLoop = errors.New("crash loop")
	// errNoImage ends the wait for a workload whose image a rehearsal cannot pull.
	errNoImage = errors.New("no image")
)

// awaitReady waits until an object is ready. A CRD must also be served.
func (st *step) awaitReady(ctx context.Context, job model.AwaitReady) error {
	item := st.objectOf(job.Item)
	isCRD := meta.IsCRD(item.Ref)
	known := item.Live
	if item.Action.Writes() {
		known = item.Result.Object
	}
	isUnmanagedNamespace := item.isUsedAsIs() && !isCRD
	if known == nil || isUnmanagedNamespace {
		return nil // The object is someone else's, and was left as it is.
	}
	needsCondition := job.Condition
	if needsCondition && item.KindPending {
		crd, _ := st.cluster.CRD(ctx, item.Kind.CRDName()) // With no CRD to read, nothing shows that the kind has a Ready condition.
		needsCondition = crd != nil && meta.ReportsReady(crd, item.Version)
	}
	if meta.IsCustomResource(item.Ref) {
		return st.awaitCustomResource(ctx, item, known, needsCondition)
	}
	var lastJudged *unstructured.Unstructured
	err := st.awaitHealth(ctx, item, known, func(live *unstructured.Unstructured) health.Verdict {
		lastJudged = live
		return health.Of(live, needsCondition)
	})
	if err != nil || !isCRD {
		return err
	}
	crd, err := crdschema.Parse(lastJudged)
	if err != nil {
		return err
	}
	if crd, err = st.awaitNoticed(ctx, crd); err != nil {
		return err
	}
	st.freeSlot()
	return st.cluster.AwaitCRD(ctx, crd)
}

// awaitHealth waits until an object, in a generation no older than the known one, is judged ready.
func (st *step) awaitHealth(
	ctx context.Context, item *tracked, known *unstructured.Unstructured, judge func(*unstructured.Unstructured) health.Verdict,
) error {
	if judge(known).Health == plan.Ready {
		item.Result.SeenReady = true
		return nil
	}
	waitCtx, stop := context.WithCancelCause(ctx)
	podWatch := st.watchPods(waitCtx, item, known, stop)
	defer podWatch.running.Wait()
	defer stop(nil)
	deadlines := st.newDeadlineFilter(item, known)
	var verdict health.Verdict
	lastJudged := known
	err := st.watchUntil(waitCtx, st.watchTargetOf(item), func(live *unstructured.Unstructured) (bool, error) {
		switch {
		case live == nil:
			return true, st.explainVanished(item, known)
		case live.GetUID() != known.GetUID() || live.GetGeneration() < known.GetGeneration():
			return false, nil // The watch is behind.
		}
		lastJudged, verdict = live, judge(deadlines.apply(live))
		switch verdict.Health {
		case plan.Ready:
			item.Result.SeenReady = true
			return true, nil
		case plan.Failing:
			return false, errFailing
		}
		reason := strings.TrimSpace(verdict.Message)
		podWatch.reportWaiting(verdict)
		st.onTimeout(func(ctx context.Context) plan.Finding { return st.notReady(ctx, item, live, podWatch.explain(reason)) })
		return false, nil
	})
	switch {
	case errors.Is(err, errFailing) && item.RunsOnce():
		failed := st.notReady(ctx, item, lastJudged, verdict.Message)
		failed.Summary = verdict.Message // A Job that has failed is not one that may yet turn ready.
		return failure{failed}
	case errors.Is(err, errFailing):
		return failure{st.notReady(ctx, item, lastJudged, verdict.Message)}
	case err != nil && errors.Is(context.Cause(waitCtx), errCrashLoop):
		return failure{st.notReady(ctx, item, lastJudged, "a container keeps crashing")}
	case err != nil && errors.Is(context.Cause(waitCtx), errNoImage):
		return failure{st.notReady(ctx, item, lastJudged, "an image cannot be pulled")}
	}
	return err
}

func (st *step) notReady(ctx context.Context, item *tracked, live *unstructured.Unstructured, reason string) plan.Finding {
	f := item.Finding(plan.Error, code.NotReady, "is not ready: "+reason, "")
	f.Origin, f.Details = st.Origin, st.diagnose(ctx, live)
	return f
}

// explainVanished returns the error for an object that has gone during a wait. A Job that deletes itself when it ends is only noted.
func (st *step) explainVanished(item *tracked, known *unstructured.Unstructured) error {
	if _, hasTTL, _ := unstructured.NestedInt64(known.Object, "spec", "ttlSecondsAfterFinished"); !hasTTL {
		return errors.New("someone deleted it while this run was waiting for it")
	}
	const summary = "ended and was deleted, by its ttlSecondsAfterFinished, before its result could be read"
	st.note(item.Finding(plan.Unchecked, code.NotReady, summary, ""))
	return nil
}
