package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// letGo takes the anchors off. An object whose owners are still there gets its owner references back.
// It returns an error if an object has been deleted although it was kept.
func (g *Gate) letGo(ctx context.Context) error {
	objects := slices.Collect(maps.Values(g.kept))
	var anchored, lost tally.Objects
	// The callbacks return no error: each failure is counted.
	awaited, _ := kube.Map(ctx, objects, func(k *keptObject) (ownersState, error) { return g.awaitOwners(ctx, k), nil })
	for _, stop := range g.stopWatching {
		stop()
	}
	g.watching.Wait()
	if err := context.Cause(ctx); err != nil && len(objects) > 0 {
		return fmt.Errorf("give the kept objects their final owner references: %w", err)
	}
	states := map[*keptObject]ownersState{}
	for i, state := range awaited {
		states[objects[i]] = state
	}
	_ = kube.ForEach(ctx, objects, func(k *keptObject) error {
		err := states[k].err
		if err == nil {
			err = g.release(ctx, k, states[k].gone)
		}
		switch {
		case !k.held:
		case g.isDestroyed(k.Target.UID) && g.isLost(ctx, k):
			lost.Add(k.Ref(), "")
		case err != nil && k.anchor.UID != "":
			anchored.Add(k.Ref(), err.Error())
		}
		return nil
	})
	losses := lost.Finding(plan.Finding{Severity: plan.Error, Code: code.DependentsKept,
		Summary: "a controller has deleted " + tally.Of(lost.Count(), "object") + " that the run was keeping, or undid its owner references",
		Hint:    "Look at once whether a deleted claim's PersistentVolume is still there. The run's backup has the objects, without the data"})
	leftovers := anchored.Finding(plan.Finding{Severity: plan.Warning, Code: code.DependentsKept,
		Summary: "an owner reference to a Namespace stays on " + tally.Of(anchored.Count(), "object") + ", for the garbage collector's sake",
		Hint:    "It does no harm. Take it off, if you like, once the former owners have gone"})
	for _, f := range slices.Concat(leftovers, losses) {
		g.opts.Note(f)
	}
	if len(losses) > 0 {
		return errors.New("not every object that was to be kept is still there")
	}
	return nil
}

// ownersState says whether a kept object's former owners have gone. With an error, that is not known.
type ownersState struct {
	gone bool
	err  error
}

func (g *Gate) awaitOwners(ctx context.Context, k *keptObject) ownersState {
	if !g.isDestroyed(k.Target.UID) {
		return ownersState{}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, ownersTime, errors.New("its former owner has not gone yet"))
	defer cancel()
	for {
		gone, err := g.haveGone(ctx, k.From)
		if err != nil {
			return ownersState{err: cmp.Or(context.Cause(ctx), err)}
		}
		if gone {
			return ownersState{gone: true}
		}
		if k.AtRisk && g.isSpared(ctx, k) {
			return ownersState{}
		}
		if err := kube.Sleep(ctx, 200*time.Millisecond); err != nil {
			return ownersState{err: err}
		}
	}
}

// isSpared reports whether an operator has finished its clean-up, and has left the owners of a kept object alone.
func (g *Gate) isSpared(ctx context.Context, k *keptObject) bool {
	cleanedUp, _ := g.haveGone(ctx, []impact.Object{k.Target.Object}) // The caller asks again.
	return cleanedUp && !slices.ContainsFunc(k.From, func(owner impact.Object) bool {
		live, _ := g.c.Get(ctx, owner.Kind.Resource(), owner.Namespace, owner.Name)
		return live == nil || live.GetDeletionTimestamp() != nil
	})
}

func (g *Gate) haveGone(ctx context.Context, owners []impact.Object) (bool, error) {
	for _, owner := range owners {
		live, err := g.c.Get(ctx, owner.Kind.Resource(), owner.Namespace, owner.Name)
		replaced := live != nil && owner.UID != "" && live.GetUID() != owner.UID
		isThere := live != nil && !replaced
		if err != nil || isThere {
			return false, err
		}
	}
	return true, nil
}

func (g *Gate) release(ctx context.Context, k *keptObject, ownersGone bool) error {
	return g.editOwners(ctx, k.Object, func(refs []metav1.OwnerReference) []metav1.OwnerReference {
		refs = slices.DeleteFunc(refs, func(ref metav1.OwnerReference) bool { return k.isAnchor(ref) || k.isFormer(ref) })
		for _, ref := range k.before {
			if !ownersGone && k.isFormer(ref) {
				refs = append(refs, ref)
			}
		}
		return refs
	})
}

// isLost reports whether a kept object has been deleted. An object that a later step of the run destroys was kept only until then.
func (g *Gate) isLost(ctx context.Context, k *keptObject) bool {
	if k.Terminating || g.targets[k.UID] != nil {
		return false
	}
	live, err := g.c.Get(ctx, k.Kind.Resource(), k.Namespace, k.Name)
	if live == nil {
		return err == nil
	}
	return live.GetUID() != k.UID || live.GetDeletionTimestamp() != nil
}
