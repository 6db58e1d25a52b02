package gate

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// objectAtStake is an object whose content the run may destroy: a target, or a dependent of one.
type objectAtStake struct {
	impact.Object
	backup impact.Backup
	// targetUID is the target that it is deleted with, which may be the object itself.
	targetUID types.UID
	// mayStay is set if the object is kept, or if only an operator's clean-up would delete it.
	mayStay bool
}

// backUpChanged makes one backup of all that a search has found and that the gate has no current copy of.
// It then watches those objects, since the garbage collector deletes a dependent whether or not it has changed again.
func (g *Gate) backUpChanged(ctx context.Context, found impact.Assessment) error {
	g.leaving.Insert(found.DeletedNamespaces()...)
	objects := slices.Concat(g.targetsAtStake(found), g.dependentsAtStake(found))
	states, err := kube.Map(ctx, objects, func(object objectAtStake) (copyState, error) { return g.copyStateOf(ctx, object) })
	if err != nil {
		return err
	}
	var unsaved []impact.Object
	for i, state := range states {
		if state.unsaved {
			unsaved = append(unsaved, objects[i].Object)
		}
	}
	if err := g.save(ctx, unsaved); err != nil {
		return err
	}
	for i, object := range objects {
		t := g.targets[object.UID]
		if t == nil || !t.HasImpact() {
			continue
		}
		if live := states[i].live; live != nil {
			t.setLastSeen(live)
		} else {
			t.Object = object.Object
		}
	}
	g.deletions.watch(ctx, objects)
	return nil
}

// isOrphan reports whether a target is a custom resource that is deleted without its dependents.
func isOrphan(t *target) bool {
	return t.Action == impact.DeleteAlone && meta.IsCustomResource(t.Ref())
}

// watchOrphans watches the targets that no search covers, since they take nothing with them. Each may still
// be written after its deletion, for as long as the garbage collector has yet to remove its finalizer "orphan".
func (g *Gate) watchOrphans(ctx context.Context) {
	var objects []objectAtStake
	for uid, t := range g.targets {
		if isOrphan(t) {
			objects = append(objects, objectAtStake{Object: t.Object, backup: t.Backup, targetUID: uid})
		}
	}
	g.deletions.watch(ctx, objects)
}

// targetsAtStake returns the targets whose content the gate must look at. It brings the others up to date at once.
func (g *Gate) targetsAtStake(found impact.Assessment) (objects []objectAtStake) {
	for uid, current := range found.Targets {
		t := g.targets[uid]
		if t.destroyed.Load() || !t.HasImpact() {
			continue
		}
		if t.Backup == impact.Never && !t.OnlyUnbound {
			t.Object = current
		} else {
			objects = append(objects, objectAtStake{Object: current, backup: t.Backup, targetUID: uid})
		}
	}
	return objects
}

// dependentsAtStake returns the dependents that need a backup, and remembers those at risk for reportAtRisk.
func (g *Gate) dependentsAtStake(found impact.Assessment) (objects []objectAtStake) {
	for _, dependent := range found.Dependents {
		if dependent.Class() == impact.Remade {
			continue
		}
		objects = append(objects, objectAtStake{Object: dependent.Object, targetUID: dependent.Target.UID, mayStay: dependent.AtRisk})
		if dependent.AtRisk {
			g.atRisk[dependent.UID] = dependent
		}
	}
	for _, kept := range found.Kept {
		if kept.NeedsBackup() {
			objects = append(objects, objectAtStake{Object: kept.Object, targetUID: kept.Target.UID, mayStay: true})
		}
	}
	return objects
}

// copyState says whether an object needs a backup. It has the live object, if that had to be read to tell.
type copyState struct {
	unsaved bool
	live    *unstructured.Unstructured
}

func (g *Gate) copyStateOf(ctx context.Context, object objectAtStake) (copyState, error) {
	t := g.targets[object.UID]
	asLastSeen := t != nil && t.ResourceVersion == object.ResourceVersion
	switch {
	case g.copies.hasResourceVersion(object.Object):
		return copyState{}, nil
	case object.backup == impact.Always && !g.copies.has(object.UID):
		return copyState{unsaved: true}, nil
	case object.backup != impact.Always && asLastSeen:
		return copyState{}, nil
	}
	live, err := g.getToCompare(ctx, object.Object, object.Kind.Resource())
	if live == nil || live.GetUID() != object.UID {
		return copyState{}, err
	}
	return copyState{unsaved: g.copies.needsCopy(live, object.backup), live: live}, nil
}

// save reads the objects anew, through every version that shows a part of them, and stores them as one backup.
func (g *Gate) save(ctx context.Context, objects []impact.Object) error {
	kinds := make([]backup.Kind, len(objects))
	for i, object := range objects {
		kinds[i] = backup.Kind{Resource: object.Kind.Resource(), Objects: []bundle.Ref{object.Ref()}}
	}
	return g.store(ctx, kinds)
}

// saveDeferred stores the copies that are only in memory, because there was no time for a backup before the object went.
func (g *Gate) saveDeferred(ctx context.Context) error {
	var kinds []backup.Kind
	for _, deferred := range g.copies.takeDeferred() {
		resource := deferred.kind.At(deferred.object.GroupVersionKind().Version)
		kinds = append(kinds, backup.Kind{Resource: resource, Copies: []*unstructured.Unstructured{deferred.object}})
	}
	return g.store(ctx, kinds)
}

func (g *Gate) store(ctx context.Context, kinds []backup.Kind) error {
	if len(kinds) == 0 {
		return nil
	}
	saved := map[types.UID]savedCopy{}
	onSaved := func(object *unstructured.Unstructured) { saved[object.GetUID()] = copyOf(object) }
	info, err := g.opts.Save(ctx, backup.Request{Kinds: kinds, Leaving: sets.List(g.leaving), OnSaved: onSaved})
	if err != nil {
		return err
	}
	g.copies.add(saved)
	g.backups = append(g.backups, info.Location())
	return nil
}
