package rollout

import (
	"context"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/plan"
)

func (w *walk) saveBackup(ctx context.Context, request backup.Request) (backup.Info, error) {
	target := backup.Target{Namespace: w.Release.Namespace, Dir: w.BackupDir}
	if home := w.Home(); home != nil && home.Action == plan.Delete {
		target.Namespace = backup.FallbackNamespace
	}
	request.Release, request.Aim = w.Release, w.Aim
	info, err := backup.Create(ctx, w.c, target, request)
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.outcome.Backups = append(w.outcome.Backups, info.Location())
	}
	return info, err
}
