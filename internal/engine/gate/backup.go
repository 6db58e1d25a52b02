package gate

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/kube"
)

// backUpChanged makes one backup of all that a search has found and that the gate has no current copy of.
// It then watches those objects, since the garbage collector deletes a dependent with no regard to the copy.
func (g *Gate) backUpChanged(ctx context.Context, found impact.Assessment) error {
	var doomed []doomedObject
	for uid, now := range found.Targets {
		t := g.targets[uid]
		switch {
		case t.destroyed.Load(), !t.HasImpact():
		case t.Backup == impact.Never && !t.OnlyUnbound:
			t.Object = now
		default:
			doomed = append(doomed, doomedObject{Object: now, backup: t.Backup, goesWith: uid})
		}
	}
	for _, d := range found.Dependents {
		if d.Class() == impact.Remade {
			continue
		}
		doomed = append(doomed, doomedObject{Object: d.Object, goesWith: d.Target.UID, atRisk: d.AtRisk})
		if d.AtRisk {
			g.atRisk[d.UID] = d
		}
	}
	for _, kept := range found.Kept {
		if kept.NeedsBackup() {
			doomed = append(doomed, doomedObject{Object: kept.Object, goesWith: kept.Target.UID, atRisk: true})
		}
	}
	states, err := kube.Map(ctx, doomed, func(object doomedObject) (copyState, error) { return g.copyStateOf(ctx, object) })
	if err != nil {
		return err
	}
	var unsaved []impact.Object
	for i, state := range states {
		if state.unsaved {
			unsaved = append(unsaved, doomed[i].Object)
		}
	}
	if err := g.save(ctx, unsaved); err != nil {
		return err
	}
	for i, object := range doomed {
		switch t := g.targets[object.UID]; {
		case t == nil, !t.HasImpact():
		case states[i].live != nil:
			t.saw(states[i].live)
		default:
			t.Object = object.Object
		}
	}
	g.witness.follow(ctx, doomed)
	return nil
}

// doomedObject is an object with data that is about to go.
type doomedObject struct {
	impact.Object
	backup impact.Backup
	// goesWith is its target, which may be the object itself. With atRisk it may stay all the same.
	goesWith types.UID
	atRisk   bool
}

// copyState says whether an object needs a backup. It has the object, if that had to be read to tell.
type copyState struct {
	unsaved bool
	live    *unstructured.Unstructured
}

func (g *Gate) copyStateOf(ctx context.Context, object doomedObject) (copyState, error) {
	t := g.targets[object.UID]
	asLastSeen := t != nil && t.ResourceVersion == object.ResourceVersion
	switch {
	case g.copies.hasVersion(object.Object):
		return copyState{}, nil
	case object.backup == impact.Always && !g.copies.hasAny(object.UID):
		return copyState{unsaved: true}, nil
	case object.backup != impact.Always && asLastSeen:
		return copyState{}, nil
	}
	live, err := g.read(ctx, object.Object, object.Kind.Resource())
	if live == nil || live.GetUID() != object.UID {
		return copyState{}, err
	}
	return copyState{unsaved: g.copies.lacks(live, object.backup), live: live}, nil
}

// save reads the objects anew, through every version that shows a part of them, and stores them as one backup.
func (g *Gate) save(ctx context.Context, objects []impact.Object) error {
	kinds := make([]backup.Kind, len(objects))
	for i, object := range objects {
		kinds[i] = backup.Kind{Resource: object.Kind.Resource(), Objects: []bundle.Ref{object.Ref()}}
	}
	return g.store(ctx, kinds)
}

// saveLate stores the copies that were taken too late for a backup before the object went.
func (g *Gate) saveLate(ctx context.Context) error {
	var kinds []backup.Kind
	for _, late := range g.copies.takeLate() {
		resource := late.kind.At(late.object.GroupVersionKind().Version)
		kinds = append(kinds, backup.Kind{Resource: resource, Copies: []*unstructured.Unstructured{late.object}})
	}
	return g.store(ctx, kinds)
}

func (g *Gate) store(ctx context.Context, kinds []backup.Kind) error {
	if len(kinds) == 0 {
		return nil
	}
	saved := map[types.UID]savedCopy{}
	info, err := g.opts.Save(ctx, backup.Request{Kinds: kinds, OnSaved: func(object *unstructured.Unstructured) {
		saved[object.GetUID()] = copyOf(object)
	}})
	if err != nil {
		return err
	}
	g.copies.add(saved)
	g.backups = append(g.backups, info.Location())
	return nil
}
