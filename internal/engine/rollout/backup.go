package rollout

import (
	"context"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
)

// backUpKind saves a CRD and all its custom resources before they are rewritten. That is a mere precaution unless the user
// has accepted that the rewrite loses something.
func (st *step) backUpKind(ctx context.Context, crd, before string) error {
	return st.backUpOnce(ctx, crd, before, !st.Allows(code.RewriteLoses, meta.CRDRef(crd)))
}

// backUpLoss saves a CRD and all its custom resources before a change that takes something from them.
func (st *step) backUpLoss(ctx context.Context, crd, before string) error {
	return st.backUpOnce(ctx, crd, before, false)
}

// backUpOnce makes at most one backup in a step.
func (st *step) backUpOnce(ctx context.Context, crd, before string, precaution bool) error {
	if st.backedUp {
		return nil
	}
	request := backup.Request{Reason: crd + " before " + before, Kinds: []backup.Kind{{CRD: crd, All: true}}, Precaution: precaution}
	_, err := st.saveBackup(ctx, request)
	st.backedUp = err == nil
	return err
}

// saveBackup makes a backup for the run, and adds it to the outcome. It fills in the request's Release and Aim.
func (w *walk) saveBackup(ctx context.Context, request backup.Request) (backup.Info, error) {
	target := backup.Target{Namespace: w.Release.Namespace, Dir: w.BackupDir, Leaving: w.Storage.Leaving}
	if w.Storage.LosesNamespace() {
		target.Namespace = backup.FallbackNamespace
	}
	// It reports no progress, and a large one may take longer than the timeout. Each of its requests has a limit.
	working, done := context.WithCancel(ctx)
	go w.keepAlive(working)
	defer done()
	request.Release, request.Aim = w.Release, w.Aim
	var info backup.Info
	err := w.PastOwnWebhooks(ctx, func() (err error) {
		info, err = backup.Create(ctx, w.c, target, request)
		return err
	})
	if err != nil {
		return backup.Info{}, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outcome.Backups = append(w.outcome.Backups, info.Location())
	return info, nil
}
