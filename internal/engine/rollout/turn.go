package rollout

import "context"

// awaitTurn waits for the runs of other releases, and reports whether the step may go ahead.
func (st *step) awaitTurn(ctx context.Context) bool {
	if st.AwaitTurn == nil {
		return true
	}
	waited := false
	err := st.AwaitTurn(ctx, st.ID, func(message string) {
		waited = true
		st.freeSlot()
		st.setRunning(true)
		st.reportWaiting(message, message)
	})
	if waited {
		st.setRunning(false)
	}
	if err != nil {
		st.fail(ctx, err)
	}
	return err == nil
}
