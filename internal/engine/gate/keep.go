package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/crd/ownerrefs"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

const (
	// reactionTime is how long a controller gets to react to the change of an object's owner references.
	reactionTime = time.Second
	// anchorCheckInterval is how often the gate looks whether a kept object still has its anchor.
	anchorCheckInterval = 100 * time.Millisecond
)

// keptObject is a dependent that the gate keeps from the garbage collector.
//
// Taking its owner references off is not enough, since a running controller puts them back, as the StatefulSet controller does.
// So until those former owners have gone, the object has an anchor: an owner reference to its own Namespace, which stays.
type keptObject struct {
	impact.Kept
	// anchor is zero for a user who may not read the Namespace.
	anchor metav1.OwnerReference
	// originalOwners has the owner references as the gate found them.
	originalOwners []metav1.OwnerReference
	// protected is set once the owner references are changed, and the object's controller has not undone that.
	protected bool
}

// isFormerOwner reports whether a reference names one of the owners that are deleted.
func (k *keptObject) isFormerOwner(ref metav1.OwnerReference) bool {
	return slices.ContainsFunc(k.From, func(owner impact.Object) bool { return owner.Kind.Kind == ref.Kind && owner.Name == ref.Name })
}

func (k *keptObject) hasAnchor() bool { return k.anchor.UID != "" }

func (k *keptObject) isAnchor(ref metav1.OwnerReference) bool { return ref.UID == k.anchor.UID }

func (k *keptObject) withAnchor(refs []metav1.OwnerReference) []metav1.OwnerReference {
	if !k.hasAnchor() || slices.ContainsFunc(refs, k.isAnchor) {
		return refs
	}
	return append(refs, k.anchor)
}

// KeepPlanned protects all that the plan keeps now, without waiting until each one's target is about to be destroyed.
func (g *Gate) KeepPlanned(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	isProtected := func(kept impact.Kept) bool { return g.kept[kept.UID] != nil && g.kept[kept.UID].protected }
	return g.keep(ctx, slices.DeleteFunc(slices.Clone(g.planned.Kept), isProtected))
}

// keep protects some dependents from the garbage collector, unless they are protected already.
func (g *Gate) keep(ctx context.Context, dependents []impact.Kept) error {
	var objects []*keptObject
	anchors := map[string]metav1.OwnerReference{}
	for _, dependent := range dependents {
		k := g.kept[dependent.UID]
		if k == nil {
			k = &keptObject{Kept: dependent, originalOwners: dependent.Owners}
		}
		if k.protected && !slices.ContainsFunc(dependent.Owners, k.isFormerOwner) {
			continue // A search finds the PVCs of a StatefulSet by name, even once they have no reference to it.
		}
		namespace := cmp.Or(k.Namespace, metav1.NamespaceSystem) // A cluster-scoped object is anchored to a Namespace that never goes.
		if _, known := anchors[namespace]; !known {
			anchor, err := g.anchorTo(ctx, namespace)
			if err != nil {
				return err
			}
			anchors[namespace] = anchor
		}
		k.anchor = anchors[namespace]
		g.kept[k.UID] = k
		objects = append(objects, k)
	}
	if len(objects) == 0 {
		return nil
	}
	g.opts.OnWrite()
	// One object's failure is a result, so that it does not stop the work on the others.
	failures, err := kube.Map(ctx, objects, func(k *keptObject) (error, error) { return g.protect(ctx, k), nil })
	if err != nil {
		return err
	}
	g.guardAnchors(ctx, objects)
	return g.handleUnprotected(objects, failures)
}

// anchorTo returns an owner reference to a Namespace. It is zero if that does not exist, or the user may not read it.
func (g *Gate) anchorTo(ctx context.Context, name string) (metav1.OwnerReference, error) {
	namespace, err := g.cluster.Get(ctx, meta.Core("namespaces"), "", name)
	switch {
	case namespace != nil:
		return metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: name, UID: namespace.GetUID()}, nil
	case err == nil || apierrors.IsForbidden(err):
		return metav1.OwnerReference{}, nil
	}
	return metav1.OwnerReference{}, fmt.Errorf("read the namespace %s: %w", name, err)
}

// protect replaces an object's references to its former owners by its anchor, and checks that its controller does not undo that.
func (g *Gate) protect(ctx context.Context, k *keptObject) error {
	if !k.hasAnchor() && k.Target.Action == impact.ScaleDown {
		return errors.New("only an owner reference to its Namespace would keep it, and you may not read that Namespace")
	}
	err := g.editOwners(ctx, k.Object, func(refs []metav1.OwnerReference) []metav1.OwnerReference {
		return k.withAnchor(slices.DeleteFunc(refs, k.isFormerOwner))
	})
	if err != nil {
		return err
	}
	if err := kube.Sleep(ctx, reactionTime); err != nil {
		return err
	}
	live, err := g.get(ctx, k.Object)
	if live == nil {
		return err
	}
	refs := live.GetOwnerReferences()
	if !slices.ContainsFunc(refs, k.isAnchor) && slices.ContainsFunc(refs, k.isFormerOwner) {
		return errors.New("its controller puts the owner references back as they were")
	}
	k.protected = true
	return nil
}

// guardAnchors puts back an anchor that a controller takes off, as one may in the reconcile that the target's deletion triggers.
// It works in the background until the former owners have gone, or the gate closes.
func (g *Gate) guardAnchors(ctx context.Context, objects []*keptObject) {
	// The goroutine has copies, since it runs without the gate's mutex.
	var guarded []keptObject
	targets := map[types.UID]*target{}
	for _, k := range objects {
		if k.protected && k.hasAnchor() && k.Target.Action == impact.Delete {
			guarded = append(guarded, *k)
			targets[k.Target.UID] = g.targets[k.Target.UID]
		}
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	g.stopAnchorGuards = append(g.stopAnchorGuards, stop)
	reanchor := func(k keptObject) (finished bool) {
		if !targets[k.Target.UID].destroyed.Load() {
			return false
		}
		// After an error, the next round tries again. An object that is lost all the same is reported when the gate closes.
		ownersGone, _ := g.haveGone(ctx, k.From)
		err := g.editOwners(ctx, k.Object, k.withAnchor)
		return ownersGone && err == nil
	}
	g.anchorGuards.Go(func() {
		_ = kube.Backoff{First: anchorCheckInterval}.Poll(ctx, func() (bool, error) { // It fails only when it is stopped.
			guarded = slices.DeleteFunc(guarded, reanchor)
			return len(guarded) == 0, nil
		})
	})
}

// handleUnprotected refuses to go on if an object could not be protected. The failures are in the order of the objects.
// An automatic rollback does go on, and deletes that object's target without its dependents.
func (g *Gate) handleUnprotected(objects []*keptObject, failures []error) error {
	var refusal Refusal
	for i, failure := range failures {
		if failure == nil {
			continue
		}
		if kube.Transient(failure) {
			return failure
		}
		k := objects[i]
		t := g.targets[k.Target.UID]
		f := plan.Finding{
			Severity: plan.Error,
			Code:     code.DependentsKept,
			Ref:      k.Ref(),
			Summary:  fmt.Sprintf("cannot be kept from being deleted with %s: %v", t.Ref(), failure),
			Hint:     "Have its controller retain it, or stop that controller, and run again",
		}
		switch {
		case !g.opts.RollingBack || t.Action != impact.Delete:
			refusal = append(refusal, f)
		case !t.orphansDependents:
			t.orphansDependents = true
			f.Severity, f.Hint = plan.Warning, "That owner is deleted without any of its dependents"
			g.opts.Note(f)
		}
	}
	if len(refusal) > 0 {
		return refusal
	}
	return nil
}

func (g *Gate) editOwners(ctx context.Context, object impact.Object, change ownerrefs.Change) error {
	return ownerrefs.Edit(ctx, g.cluster, object.Kind, object.Namespace, object.Name, object.UID, change)
}
