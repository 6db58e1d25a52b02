package rollout

import (
	"context"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/plan"
)

// backUpKind saves a CRD and all its objects, once for each step.
func (st *step) backUpKind(ctx context.Context, crd, before string) error {
	if st.backedUp {
		return nil
	}
	err := st.backUp(ctx, crd+" before "+before, []backup.Kind{{CRD: crd, All: true}})
	st.backedUp = err == nil
	return err
}

func (st *step) backUp(ctx context.Context, reason string, kinds []backup.Kind) error {
	target := backup.Target{Namespace: st.Release.Namespace, Dir: st.BackupDir}
	if home := st.Home(); home != nil && home.Action == plan.Delete {
		target.Namespace = backup.FallbackNamespace
	}
	// It reports no progress, and a large one may take longer than the timeout. Each of its requests has a limit.
	working, done := context.WithCancel(ctx)
	go st.keepAlive(working)
	defer done()
	info, err := backup.Create(ctx, st.c, target, backup.Request{Release: st.Release, Reason: reason, Aim: st.Aim, Kinds: kinds})
	if err != nil {
		return err
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	st.outcome.Backups = append(st.outcome.Backups, info.Location())
	return nil
}
