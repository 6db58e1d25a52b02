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
	// reactionTime is how long a controller gets to answer the change to an object's owner references.
	reactionTime = time.Second
	// anchorTime is how often the gate looks whether a kept object still has its anchor.
	anchorTime = 100 * time.Millisecond
	// ownersTime is how long a run that is over waits for the owners of a kept object to go.
	ownersTime = 30 * time.Second
)

// keptObject is an object that the gate keeps from the garbage collector.
//
// Taking its owner references off is not enough, since a running controller puts them back, as the
// StatefulSet's does. So until those owners have gone it has one that stays, its anchor: its own Namespace.
type keptObject struct {
	impact.Kept
	// anchor is zero for a user who may not read the Namespace.
	anchor metav1.OwnerReference
	// before has its owner references as the gate found them.
	before []metav1.OwnerReference
	held   bool
}

// isFormer reports whether a reference names one of the owners that go.
func (k *keptObject) isFormer(ref metav1.OwnerReference) bool {
	return slices.ContainsFunc(k.From, func(owner impact.Object) bool { return owner.Kind.Kind == ref.Kind && owner.Name == ref.Name })
}

func (k *keptObject) isAnchor(ref metav1.OwnerReference) bool { return ref.UID == k.anchor.UID }

// KeepPlanned keeps what the plan keeps now, without waiting for its target's turn.
func (g *Gate) KeepPlanned(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.keep(ctx, slices.DeleteFunc(slices.Clone(g.planned.Kept), func(k impact.Kept) bool { return g.kept[k.UID] != nil && g.kept[k.UID].held }))
}

func (g *Gate) keep(ctx context.Context, all []impact.Kept) error {
	var objects []*keptObject
	anchors := map[string]metav1.OwnerReference{}
	for _, kept := range all {
		k := g.kept[kept.UID]
		if k == nil {
			k = &keptObject{Kept: kept, before: kept.Owners}
		}
		if k.held && !slices.ContainsFunc(kept.Owners, k.isFormer) {
			continue // The claims of a StatefulSet are found by name, with or without an owner reference.
		}
		namespace := cmp.Or(k.Namespace, metav1.NamespaceSystem)
		if _, known := anchors[namespace]; !known {
			anchor, err := g.anchorIn(ctx, namespace)
			if err != nil {
				return err
			}
			anchors[namespace] = anchor
		}
		k.anchor, g.kept[k.UID], objects = anchors[namespace], k, append(objects, k)
	}
	if len(objects) == 0 {
		return nil
	}
	g.opts.OnWrite()
	failures, err := kube.Map(ctx, objects, func(k *keptObject) (error, error) { return g.hold(ctx, k), nil })
	if err != nil {
		return err
	}
	g.watchOver(ctx, objects)
	return g.giveUpOn(objects, failures)
}

func (g *Gate) anchorIn(ctx context.Context, name string) (metav1.OwnerReference, error) {
	namespace, err := g.c.Get(ctx, meta.Core("namespaces"), "", name)
	switch {
	case namespace != nil:
		return metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: name, UID: namespace.GetUID()}, nil
	case err == nil || apierrors.IsForbidden(err):
		return metav1.OwnerReference{}, nil
	}
	return metav1.OwnerReference{}, fmt.Errorf("read the namespace %s: %w", name, err)
}

// hold changes an object's owner references, and looks whether that has lasted.
func (g *Gate) hold(ctx context.Context, k *keptObject) error {
	anchored := k.anchor.UID != ""
	if !anchored && k.Target.Action == impact.ScaleDown {
		return errors.New("only an owner reference to its Namespace would keep it, and you may not read that")
	}
	err := g.editOwners(ctx, k.Object, func(refs []metav1.OwnerReference) []metav1.OwnerReference {
		return k.withAnchor(slices.DeleteFunc(refs, k.isFormer))
	})
	if err == nil {
		err = kube.Sleep(ctx, reactionTime)
	}
	if err != nil {
		return err
	}
	live, err := g.c.Get(ctx, k.Kind.Resource(), k.Namespace, k.Name)
	if live == nil {
		return err
	}
	refs := live.GetOwnerReferences()
	if !slices.ContainsFunc(refs, k.isAnchor) && slices.ContainsFunc(refs, k.isFormer) {
		return errors.New("its controller puts the owner references back as they were")
	}
	k.held = true
	return nil
}

// watchOver puts an anchor back that a controller takes off, as one may in the reconcile that its object's deletion triggers.
// It goes on until the former owners have gone, or the gate closes.
func (g *Gate) watchOver(ctx context.Context, objects []*keptObject) {
	var anchored []keptObject
	targets := map[types.UID]*target{}
	for _, k := range objects {
		if k.held && k.anchor.UID != "" && k.Target.Action == impact.Delete {
			anchored, targets[k.Target.UID] = append(anchored, *k), g.targets[k.Target.UID]
		}
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	g.stopWatching = append(g.stopWatching, stop)
	g.watching.Go(func() {
		for len(anchored) > 0 && kube.Sleep(ctx, anchorTime) == nil {
			anchored = slices.DeleteFunc(anchored, func(k keptObject) bool {
				if !targets[k.Target.UID].destroyed.Load() {
					return false
				}
				gone, _ := g.haveGone(ctx, k.From) // The next round asks again.
				// An object that is lost all the same is reported when the gate closes.
				err := g.editOwners(ctx, k.Object, k.withAnchor)
				return gone && err == nil
			})
		}
	})
}

func (k *keptObject) withAnchor(refs []metav1.OwnerReference) []metav1.OwnerReference {
	if k.anchor.UID == "" || slices.ContainsFunc(refs, k.isAnchor) {
		return refs
	}
	return append(refs, k.anchor)
}

// giveUpOn deals with the objects that cannot be kept. An automatic rollback deletes their target without its dependents.
func (g *Gate) giveUpOn(objects []*keptObject, failures []error) error {
	var refusal Refusal
	for i, failure := range failures {
		if failure == nil {
			continue
		}
		if kube.Transient(failure) {
			return failure
		}
		k, t := objects[i], g.targets[objects[i].Target.UID]
		f := plan.Finding{Severity: plan.Error, Code: code.DependentsKept, Ref: k.Ref(),
			Summary: fmt.Sprintf("cannot be kept from going with %s: %v", t.Ref(), failure),
			Hint:    "Have its controller retain it, or stop that controller, and run again"}
		switch {
		case !g.opts.RollingBack || t.Action != impact.Delete:
			refusal = append(refusal, f)
		case !t.leavesDependents:
			t.leavesDependents = true
			f.Severity, f.Hint = plan.Warning, "That is deleted without anything that it owns"
			g.opts.Note(f)
		}
	}
	if len(refusal) > 0 {
		return refusal
	}
	return nil
}

func (g *Gate) editOwners(ctx context.Context, object impact.Object, change ownerrefs.Change) error {
	return ownerrefs.Edit(ctx, g.c, object.Kind, object.Namespace, object.Name, object.UID, change)
}
