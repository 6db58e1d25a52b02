package reconciler

import (
	"context"
	"time"

	"dunnage.dev/dunnage/internal/controller/fairshare"
)

// A lane limits how many releases are loaded and planned at once, which is the work that takes memory and CPU.
// A reconciliation frees its slot in the lane as soon as it only waits.
const (
	// sourceSlotTime is how long a reconciliation keeps its slot while a source is slow to answer.
	sourceSlotTime = 3 * time.Second
	// maxSlotTime frees the slot during any other wait that no event announces. It is long, because a
	// slow cluster makes every run slow, and more concurrent runs would only make it slower.
	maxSlotTime = time.Minute
	// smallBundle is the size up to which a bundle never waits for memory.
	smallBundle = 1 << 20
)

// chooseLane returns the routine lane for a periodic check of a known object, and otherwise the urgent lane.
func (r *reconciliation) chooseLane() *fairshare.Slots {
	isNew := !hasFinalizer(r.object) && r.lastStatus.Reason == ""
	if r.triggers != timerFired || isNew || r.object.GetDeletionTimestamp() != nil {
		return r.urgent
	}
	return r.routine
}

// acquireSlot waits for a slot in the lane, and keeps it for at most maxSlotTime.
func (r *reconciliation) acquireSlot(ctx context.Context) error {
	release, err := r.lane.Acquire(ctx, r.spec.Release.Namespace)
	timer := time.AfterFunc(maxSlotTime, release)
	r.releaseSlot = func() {
		timer.Stop()
		release()
	}
	return err
}

// reserveMemory waits until there is memory for a bundle as large as the release's last one.
// A release that runs as the controller is an administrator's, and does not wait.
func (r *reconciliation) reserveMemory(ctx context.Context) error {
	if !r.spec.AsController {
		r.memory = r.bundleMemory.For(r.spec.Release.Namespace)
	}
	return r.memory.Grow(ctx, r.bundleWeight)
}

// yieldSlotIfSlow frees the slot if loading a source takes longer than sourceSlotTime.
// Call the returned function after the load. If the slot was freed, it waits for a new one.
func (r *reconciliation) yieldSlotIfSlow(ctx context.Context) (resume func()) {
	timer := time.AfterFunc(sourceSlotTime, r.releaseSlot)
	return func() {
		if !timer.Stop() {
			_ = r.acquireSlot(ctx) // It fails only if the context has ended, which the next request reports.
		}
	}
}
