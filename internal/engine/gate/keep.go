package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/crd/ownerrefs"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/tally"
	"dunnage.dev/dunnage/plan"
)

const (
	// reactionTime is how long a controller gets to answer the change to an object's owner references.
	reactionTime = time.Second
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
	failures, err := cluster.Map(ctx, objects, func(k *keptObject) (error, error) { return g.hold(ctx, k), nil })
	if err != nil {
		return err
	}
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
		refs = slices.DeleteFunc(refs, k.isFormer)
		if anchored && !slices.ContainsFunc(refs, k.isAnchor) {
			refs = append(refs, k.anchor)
		}
		return refs
	})
	if err == nil {
		err = cluster.Sleep(ctx, reactionTime)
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

// giveUpOn deals with the objects that cannot be kept. An automatic rollback deletes their target without its dependents.
func (g *Gate) giveUpOn(objects []*keptObject, failures []error) error {
	var refusal Refusal
	for i, failure := range failures {
		if failure == nil {
			continue
		}
		if cluster.Transient(failure) {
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

// letGo takes the anchors off. An object whose target is still there gets its owner references back.
func (g *Gate) letGo(ctx context.Context) {
	var anchored tally.Objects
	_ = cluster.ForEach(ctx, slices.Collect(maps.Values(g.kept)), func(k *keptObject) error { // Each failure is counted.
		if err := g.release(ctx, k); err != nil && k.held && k.anchor.UID != "" {
			anchored.Add(k.Ref(), err.Error())
		}
		return nil
	})
	for _, f := range anchored.Finding(plan.Finding{Severity: plan.Warning, Code: code.DependentsKept,
		Summary: "an owner reference to a Namespace stays on " + tally.Of(anchored.Count(), "object") + ", which it keeps from the garbage collector",
		Hint:    "It does no harm. Take it off, if you like, once the former owners have gone"}) {
		g.opts.Note(f)
	}
}

func (g *Gate) release(ctx context.Context, k *keptObject) error {
	destroyed := g.isDestroyed(k.Target.UID)
	if destroyed {
		if err := g.awaitGone(ctx, k.From); err != nil {
			return err
		}
	}
	return g.editOwners(ctx, k.Object, func(refs []metav1.OwnerReference) []metav1.OwnerReference {
		refs = slices.DeleteFunc(refs, func(ref metav1.OwnerReference) bool { return k.isAnchor(ref) || k.isFormer(ref) })
		for _, ref := range k.before {
			if !destroyed && k.isFormer(ref) {
				refs = append(refs, ref)
			}
		}
		return refs
	})
}

func (g *Gate) awaitGone(ctx context.Context, owners []impact.Object) error {
	ctx, cancel := context.WithTimeoutCause(ctx, ownersTime, errors.New("its former owner has not gone yet"))
	defer cancel()
	for _, owner := range owners {
		for {
			live, err := g.c.Get(ctx, owner.Kind.Resource(), owner.Namespace, owner.Name)
			if err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
			replaced := live != nil && owner.UID != "" && live.GetUID() != owner.UID
			if live == nil || replaced {
				break
			}
			if err := cluster.Sleep(ctx, 200*time.Millisecond); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *Gate) editOwners(ctx context.Context, object impact.Object, change ownerrefs.Change) error {
	return ownerrefs.Edit(ctx, g.c, object.Kind, object.Namespace, object.Name, object.UID, change)
}
