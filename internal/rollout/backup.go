package rollout

import (
	"context"
	"slices"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/work"
	"dunnage.dev/dunnage/plan"
)

// backUpSaved saves the objects that the run deletes or replaces.
func (st *step) backUpSaved(ctx context.Context) error {
	return st.backUp(ctx, "objects that the "+string(st.Operation)+" deletes or replaces", st.kindsOf(st.Removal.Saved))
}

func (st *step) kindsOf(objects []work.Resident) (kinds []backup.Kind) {
	for _, object := range objects {
		kind := backup.Kind{Resource: object.Kind.Resource()}
		if name := object.Kind.CRDName(); meta.IsInstance(object.Ref()) && (st.CRDs[name] != nil || st.ByRef[meta.CRDRef(name)] != nil) {
			kind = backup.Kind{CRD: name}
		}
		i := slices.IndexFunc(kinds, func(k backup.Kind) bool { return k.CRD == kind.CRD && k.Resource == kind.Resource })
		if i < 0 {
			i, kinds = len(kinds), append(kinds, kind)
		}
		kinds[i].Objects = append(kinds[i].Objects, object.Ref())
	}
	return kinds
}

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
