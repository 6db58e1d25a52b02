package rollout

import (
	"context"
	"time"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
)

// takeSlot waits until fewer than kube.Width steps are at work, unless the step has a slot already.
//
// Slots do not limit requests: the cluster's transport does. They make steps start in order, and they keep the transport's
// queue short. If thousands of steps started at once, each write would wait there behind all the other steps' reads,
// and by then a busy controller would have changed the object that it rests on.
func (st *step) takeSlot(ctx context.Context) error {
	if !st.hasSlot.Load() {
		select {
		case st.slots <- struct{}{}:
			st.hasSlot.Store(true)
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		st.freeSlot()
	}
	return context.Cause(ctx)
}

// freeSlot lets another step start. A step calls it before any wait, since what it waits for may need a step that has yet to start.
func (st *step) freeSlot() {
	if st.hasSlot.Swap(false) {
		<-st.slots
	}
}

// pause sleeps without a slot, and then takes one again.
func (st *step) pause(ctx context.Context, duration time.Duration) error {
	st.freeSlot()
	if err := kube.Sleep(ctx, duration); err != nil {
		return err
	}
	return st.takeSlot(ctx)
}

// needsSlot is false for a wait on an object of a known kind, which only watches and need not queue behind the writes.
func (st *step) needsSlot() bool {
	wait, waits := st.Job.(model.AwaitReady)
	return !waits || wait.Item.KindPending
}
