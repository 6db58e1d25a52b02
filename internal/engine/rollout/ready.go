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

func (st *step) awaitReady(ctx context.Context, job model.AwaitReady) error {
	item := st.objectOf(job.Item)
	known := item.Live
	if item.Action.Writes() {
		known = item.Result.Object
	}
	if known == nil || item.usesAsItIs() && !meta.IsCRD(item.Ref) {
		return nil // It is another's, and was left as it is.
	}
	condition := job.Condition
	if condition && item.KindPending {
		crd, _ := st.c.CRD(ctx, item.Kind.CRDName()) // A kind with no CRD to read has no columns.
		condition = crd != nil && meta.ReportsReady(crd, item.Version)
	}
	var last *unstructured.Unstructured
	err := st.awaitHealth(ctx, item, known, func(object *unstructured.Unstructured) health.Verdict {
		last = object
		return health.Of(object, condition)
	})
	if err != nil || !meta.IsCRD(item.Ref) {
		return err
	}
	crd, err := crdschema.Parse(last)
	if err != nil {
		return err
	}
	st.release()
	return st.c.AwaitCRD(ctx, crd)
}

// awaitHealth waits until an object, no older than the known one, is judged ready.
func (st *step) awaitHealth(ctx context.Context, item *tracked, known *unstructured.Unstructured, judge func(*unstructured.Unstructured) health.Verdict) error {
	if judge(known).Health == plan.Ready {
		return nil
	}
	outer := ctx
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if meta.IsWorkload(item.Ref) {
		go st.watchPods(ctx, known, stop)
	}
	var verdict health.Verdict
	explain := func(ctx context.Context, object *unstructured.Unstructured, summary string) plan.Finding {
		f := item.Finding(plan.Error, code.NotReady, summary, "")
		f.Origin, f.Details = st.Origin, st.diagnose(ctx, object)
		return f
	}
	last := known
	err := st.until(ctx, st.targetOf(item), func(object *unstructured.Unstructured) (bool, error) {
		switch {
		case object == nil:
			return true, st.vanished(item, known)
		case object.GetUID() != known.GetUID() || object.GetGeneration() < known.GetGeneration():
			return false, nil // The watch is behind.
		}
		if last, verdict = object, judge(object); verdict.Health == plan.Failing && item.Action.Writes() && sameDeadline(known, object) {
			verdict = health.Verdict{Health: plan.Progressing, Message: "its controller to take the change up"}
		}
		switch verdict.Health {
		case plan.Ready:
			return true, nil
		case plan.Failing:
			return false, errFailing
		}
		summary := "is not ready: " + strings.TrimSpace(verdict.Message)
		st.waiting(verdict.Message, verdict.Stage)
		st.ifStuck(func(ctx context.Context) plan.Finding { return explain(ctx, object, summary) })
		return false, nil
	})
	switch {
	case errors.Is(err, errFailing):
		return failure{explain(outer, last, "is not ready: "+verdict.Message)}
	case err != nil && errors.Is(context.Cause(ctx), errCrashLoop):
		return failure{explain(outer, last, "is not ready: a container keeps crashing")}
	}
	return err
}

var (
	errFailing   = errors.New("it has failed")
	errCrashLoop = errors.New("crash loop")
)

// sameDeadline reports whether a Deployment's missed deadline is still that of the rollout before the write.
func sameDeadline(written, now *unstructured.Unstructured) bool {
	progress := func(deployment *unstructured.Unstructured) any {
		conditions, _, _ := unstructured.NestedSlice(deployment.Object, "status", "conditions")
		for _, item := range conditions {
			if c, _ := item.(map[string]any); c["reason"] == "ProgressDeadlineExceeded" {
				return c["lastUpdateTime"]
			}
		}
		return nil
	}
	return progress(now) != nil && progress(now) == progress(written)
}

// vanished accepts that a Job which deletes itself when it ends has done so.
func (st *step) vanished(item *tracked, known *unstructured.Unstructured) error {
	if _, ttl, _ := unstructured.NestedInt64(known.Object, "spec", "ttlSecondsAfterFinished"); !ttl {
		return errors.New("someone deleted it while this run was waiting for it")
	}
	st.note(item.Finding(plan.Unchecked, code.NotReady, "ended and was cleared away, by its ttlSecondsAfterFinished, before its result could be read", ""))
	return nil
}
