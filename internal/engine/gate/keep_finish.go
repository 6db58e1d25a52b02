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

// formerOwnersTimeout is how long a gate that closes waits for the former owners of a kept object to go.
const formerOwnersTimeout = 30 * time.Second

// keptOutcome says whether a kept object's former owners have gone. With an error, that is not known.
type keptOutcome struct {
	object     *keptObject
	ownersGone bool
	err        error
}

// finishKeeping takes the anchors off the kept objects. An object whose owners are still there gets its owner references back.
// It returns an error if an object has been deleted although it was kept.
func (g *Gate) finishKeeping(ctx context.Context) error {
	objects := slices.Collect(maps.Values(g.kept))
	outcomes, err := kube.Map(ctx, objects, func(k *keptObject) (keptOutcome, error) {
		gone, err := g.awaitFormerOwners(ctx, k)
		return keptOutcome{object: k, ownersGone: gone, err: err}, nil
	})
	for _, stop := range g.stopAnchorGuards {
		stop()
	}
	g.anchorGuards.Wait()
	if err := cmp.Or(err, context.Cause(ctx)); err != nil && len(objects) > 0 {
		return fmt.Errorf("give the kept objects their final owner references: %w", err)
	}
	var stillAnchored, lost tally.Objects
	_ = kube.ForEach(ctx, outcomes, func(outcome keptOutcome) error { // Each failure is counted instead.
		k, err := outcome.object, outcome.err
		if err == nil {
			err = g.setFinalOwners(ctx, k, outcome.ownersGone)
		}
		switch {
		case !k.protected:
		case g.isDestroyed(k.Target.UID) && g.isLost(ctx, k):
			lost.Add(k.Ref(), "")
		case err != nil && k.hasAnchor():
			stillAnchored.Add(k.Ref(), err.Error())
		}
		return nil
	})
	for _, f := range slices.Concat(anchorFindings(&stillAnchored), lossFindings(&lost)) {
		g.opts.Note(f)
	}
	if lost.Count() > 0 {
		return errors.New("not every object that was to be kept is still there")
	}
	return nil
}

func anchorFindings(objects *tally.Objects) plan.Findings {
	return objects.Finding(plan.Finding{
		Severity: plan.Warning,
		Code:     code.DependentsKept,
		Summary:  "an owner reference to a Namespace stays on " + tally.Of(objects.Count(), "object") + ", to stop garbage collection",
		Hint:     "It does no harm. Take it off, if you like, once the former owners have gone",
	})
}

func lossFindings(objects *tally.Objects) plan.Findings {
	return objects.Finding(plan.Finding{
		Severity: plan.Error,
		Code:     code.DependentsKept,
		Summary:  "a controller has deleted " + tally.Of(objects.Count(), "object") + " that the run was keeping, or undid its owner references",
		Hint:     "Check at once whether the PersistentVolume of a deleted PVC is still there. The run's backup has the objects, not the data",
	})
}

// awaitFormerOwners reports whether the former owners of a kept object have gone. It waits for that if the run has set it off.
func (g *Gate) awaitFormerOwners(ctx context.Context, k *keptObject) (gone bool, _ error) {
	if !g.isDestroyed(k.Target.UID) {
		return false, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, formerOwnersTimeout, errors.New("its former owner has not gone yet"))
	defer cancel()
	err := kube.Backoff{First: 200 * time.Millisecond}.Poll(ctx, func() (_ bool, err error) {
		gone, err = g.haveGone(ctx, k.From)
		switch {
		case err != nil:
			return false, cmp.Or(context.Cause(ctx), err)
		case gone:
			return true, nil
		}
		return k.AtRisk && g.ownersWereSpared(ctx, k), nil
	})
	return gone, err
}

// ownersWereSpared reports whether an operator has finished its clean-up, and has left the owners of a kept object alone.
// An error counts as no, and the caller asks again.
func (g *Gate) ownersWereSpared(ctx context.Context, k *keptObject) bool {
	cleanedUp, _ := g.haveGone(ctx, []impact.Object{k.Target.Object})
	return cleanedUp && !slices.ContainsFunc(k.From, func(owner impact.Object) bool {
		live, _ := g.get(ctx, owner)
		return live == nil || live.GetDeletionTimestamp() != nil
	})
}

// haveGone reports whether none of some objects exists any more. One with no UID is known by its name alone.
func (g *Gate) haveGone(ctx context.Context, objects []impact.Object) (bool, error) {
	for _, object := range objects {
		live, err := g.get(ctx, object)
		replaced := live != nil && object.UID != "" && live.GetUID() != object.UID
		exists := live != nil && !replaced
		if err != nil || exists {
			return false, err
		}
	}
	return true, nil
}

func (g *Gate) setFinalOwners(ctx context.Context, k *keptObject, ownersGone bool) error {
	return g.editOwners(ctx, k.Object, func(refs []metav1.OwnerReference) []metav1.OwnerReference {
		refs = slices.DeleteFunc(refs, func(ref metav1.OwnerReference) bool { return k.isAnchor(ref) || k.isFormerOwner(ref) })
		for _, ref := range k.originalOwners {
			if !ownersGone && k.isFormerOwner(ref) {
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
	live, err := g.get(ctx, k.Object)
	if live == nil {
		return err == nil
	}
	return live.GetUID() != k.UID || live.GetDeletionTimestamp() != nil
}
