package rollout

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// backUpBeforeRewrite saves a CRD and all its custom resources before they are rewritten.
// That backup is a mere precaution, unless the user has accepted that the rewrite loses something.
func (st *step) backUpBeforeRewrite(ctx context.Context, crd, event string) error {
	precaution := !st.Allows(code.RewriteLoses, meta.CRDRef(crd))
	return st.backUpKindOnce(ctx, crd, event, precaution)
}

// backUpBeforeLoss saves a CRD and all its custom resources before a change that takes something from them.
func (st *step) backUpBeforeLoss(ctx context.Context, crd, event string) error {
	return st.backUpKindOnce(ctx, crd, event, false)
}

// backUpKindOnce makes at most one backup in a step. The backup's reason reads "CRD before EVENT".
func (st *step) backUpKindOnce(ctx context.Context, crd, event string, precaution bool) error {
	if st.backedUp {
		return nil
	}
	request := backup.Request{Reason: crd + " before " + event, Kinds: []backup.Kind{{CRD: crd, All: true}}, Precaution: precaution}
	_, err := st.saveBackup(ctx, request)
	st.backedUp = err == nil
	return err
}

// saveBackup makes a backup in the name of the run's release and change, and adds it to the outcome.
func (w *walk) saveBackup(ctx context.Context, request backup.Request) (plan.BackupInfo, error) {
	target := backup.Target{Namespace: w.Release.Namespace, Dir: w.BackupDir, Leaving: w.Storage.DeletedNamespaces}
	if w.Storage.LosesNamespace() {
		target.Namespace = backup.FallbackNamespace
	}
	// A large backup may take longer than the timeout. Each of its requests has a time limit.
	resume := w.suspendTimeout(ctx)
	defer resume()
	request.Release, request.ChangeID = w.Release, w.ChangeID
	var info plan.BackupInfo
	err := w.WithExemption(ctx, func() (err error) {
		info, err = backup.Create(ctx, w.cluster, target, request)
		return err
	})
	if err != nil {
		return plan.BackupInfo{}, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.outcome.Backups = append(w.outcome.Backups, info.Location())
	return info, nil
}

// eachBackedUp calls fn with each object of the backups that the run has made so far.
func (w *walk) eachBackedUp(ctx context.Context, fn func(*unstructured.Unstructured) error) error {
	w.mu.Lock()
	locations := slices.Clone(w.outcome.Backups)
	w.mu.Unlock()
	for _, location := range locations {
		saved, err := w.openBackup(ctx, location)
		if err != nil {
			return err
		}
		if err := saved.Each(ctx, fn); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) openBackup(ctx context.Context, location string) (*backup.Backup, error) {
	if w.BackupDir != "" {
		return backup.OpenFile(ctx, location)
	}
	namespace, name, _ := strings.Cut(location, "/")
	return backup.Open(ctx, w.cluster, namespace, name)
}
