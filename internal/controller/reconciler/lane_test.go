package reconciler

import (
	"testing"
	"testing/synctest"
	"time"

	"dunnage.dev/dunnage/internal/controller/fairshare"
)

// waitBehind returns how long a reconciliation waits for the only slot, while the one that has it does something.
// The clock is simulated.
func waitBehind(t *testing.T, holder func(*testing.T, *reconciliation)) (waited time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		lane := fairshare.NewSlots(1)
		first, second := &reconciliation{lane: lane}, &reconciliation{lane: lane}
		if err := first.acquireSlot(t.Context()); err != nil {
			t.Fatal(err)
		}
		holder(t, first)
		asked := time.Now()
		if err := second.acquireSlot(t.Context()); err != nil {
			t.Fatal(err)
		}
		waited = time.Since(asked)
		second.releaseSlot()
	})
	return waited
}

func TestWhatFreesASlot(t *testing.T) {
	for name, c := range map[string]struct {
		holder func(*testing.T, *reconciliation)
		want   time.Duration
	}{
		"a slow cluster":       {func(*testing.T, *reconciliation) {}, maxSlotTime},
		"a wait for an object": {func(_ *testing.T, r *reconciliation) { r.releaseSlot() }, 0},
		"a slow source":        {func(t *testing.T, r *reconciliation) { r.yieldSlotIfSlow(t.Context()) }, sourceSlotTime},
		"a quick source":       {func(t *testing.T, r *reconciliation) { r.yieldSlotIfSlow(t.Context())() }, maxSlotTime},
		"a slow source that has answered": {func(t *testing.T, r *reconciliation) {
			resume := r.yieldSlotIfSlow(t.Context())
			time.Sleep(2 * sourceSlotTime)
			resume()
			resume()
		}, maxSlotTime},
	} {
		if got := waitBehind(t, c.holder); got != c.want {
			t.Errorf("behind %s, a reconciliation waits for %s, want %s", name, got, c.want)
		}
	}
}
