package rollout

import (
	"context"
	"time"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
)

// policyReloadInterval is how often the API server compiles the admission policies that have changed.
const policyReloadInterval = time.Second

// awaitAdmission gives the API server the time to learn of a change to a policy or a webhook. Nothing shows when it has.
func (st *step) awaitAdmission(ctx context.Context, job model.AwaitAdmission) error {
	st.freeSlot()
	if job.Policy {
		return kube.Sleep(ctx, policyReloadInterval+propagationTime)
	}
	return kube.Sleep(ctx, propagationTime)
}

// deniedBeforeAdmissionChange reports whether a denial may come from a server that has yet to learn of a change which the walk has made.
func (st *step) deniedBeforeAdmissionChange(err error) bool {
	if !kube.Denied(err) {
		return false
	}
	for _, other := range st.steps {
		if _, awaits := other.Job.(model.AwaitAdmission); awaits && other.finished() && time.Since(other.finishedAt) < serverLag {
			return true
		}
	}
	return false
}
