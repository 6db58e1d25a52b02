package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/observe"
)

// searchPeriod is when a search for dependents ran.
type searchPeriod struct{ began, ended time.Time }

// isFreshFor reports whether a search is recent enough for a target. One that took long, as in a large
// cluster, stays fresh for longer, so that a run spends at most a fifth of its time on searches.
func (s searchPeriod) isFreshFor(t *target) bool {
	const minLifetime, lifetimePerDuration = time.Second, 4
	lifetime := max(minLifetime, lifetimePerDuration*s.ended.Sub(s.began))
	return s.began.After(t.admitted) && time.Since(s.ended) < lifetime
}

// prepareTarget returns a target once all that would be deleted with it is known, approved and backed up.
func (g *Gate) prepareTarget(ctx context.Context, uid types.UID) (*target, error) {
	t := g.targets[uid]
	if t == nil {
		return nil, errors.New("the plan does not destroy it")
	}
	g.orphanWatch.Do(func() { g.watchOrphans(ctx) })
	lastSearch := &g.namespaceSearch
	if t.ReachesCluster() {
		lastSearch = &g.clusterSearch
	}
	searched := lastSearch.isFreshFor(t) || g.clusterSearch.isFreshFor(t)
	if !t.HasImpact() || t.destroyed.Load() || searched {
		return t, nil
	}
	began := time.Now()
	if err := g.search(ctx, t.ReachesCluster()); err != nil {
		return nil, err
	}
	*lastSearch = searchPeriod{began, time.Now()}
	return t, nil
}

// search covers all the targets that are still there, so that the steps which follow need no search or backup of their own.
// Unless wholeCluster is set, it leaves out the targets that may have dependents in any namespace.
func (g *Gate) search(ctx context.Context, wholeCluster bool) error {
	request, scope := g.remaining(wholeCluster)
	kinds, err := g.cluster.Catalog(ctx)
	if err != nil {
		return fmt.Errorf("read the cluster's kinds: %w", err)
	}
	for _, unlisted := range g.planned.Unlisted {
		// The plan has reported that these cannot be listed. A kind whose conversion webhook is down would delay each search.
		if !unlisted.OnlyElsewhere {
			delete(kinds.Kinds, unlisted.GroupKind)
			delete(kinds.Down, unlisted.Group)
		}
	}
	survey, err := observe.Survey(ctx, g.cluster, kinds, request, scope)
	if err != nil {
		return err
	}
	for _, unlisted := range survey.Unlisted {
		if g.hidesVolumes(unlisted, scope) {
			return fmt.Errorf("look for volumes that would be deleted too: %w", unlisted.Err)
		}
	}
	found := impact.Assess(request, survey)
	found.Dependents = slices.DeleteFunc(found.Dependents, func(d impact.Dependent) bool { return g.isDestroyed(d.Target.UID) })
	found.Kept = slices.DeleteFunc(found.Kept, func(k impact.Kept) bool { return g.isDestroyed(k.Target.UID) })
	if err := g.checkApproval(found); err != nil {
		return err
	}
	if err := g.keep(ctx, found.Kept); err != nil {
		return err
	}
	return g.backUpChanged(ctx, found)
}

// hidesVolumes reports whether a kind that could not be listed may hide a volume of a target, in a way that the plan did not report.
func (g *Gate) hidesVolumes(unlisted impact.Unlisted, scope []impact.Target) bool {
	isSameKind := func(planned impact.Unlisted) bool { return planned.GroupKind == unlisted.GroupKind }
	if unlisted.OnlyElsewhere && slices.ContainsFunc(g.planned.Unlisted, isSameKind) {
		return false
	}
	return slices.ContainsFunc(scope, func(t impact.Target) bool { return !t.Disposable && unlisted.HidesVolumesOf(t) })
}

// remaining returns the request as it stands, and the targets that a search has to cover. In the request, the
// targets that are still there come first, so that a dependent of several targets is found with one of those.
func (g *Gate) remaining(wholeCluster bool) (request impact.Request, scope []impact.Target) {
	var pending, destroyed []impact.Target
	for _, t := range g.targets {
		if t.destroyed.Load() {
			destroyed = append(destroyed, t.Target)
			continue
		}
		pending = append(pending, t.Target)
		inReach := wholeCluster || !t.ReachesCluster()
		if t.HasImpact() && inReach {
			scope = append(scope, t.Target)
		}
	}
	slices.SortFunc(pending, func(a, b impact.Target) int { return a.Ref().Compare(b.Ref()) })
	request = g.request
	request.Targets = slices.Concat(pending, destroyed)
	return request, scope
}

// checkApproval refuses a dependent that would have needed a flag, had the plan found it. Any other new
// dependent is only reported, and is then backed up: operators make Secrets and ConfigMaps all the time.
func (g *Gate) checkApproval(found impact.Assessment) error {
	unapproved := slices.DeleteFunc(slices.Clone(found.Dependents), g.isApproved)
	refusals := slices.Concat(impact.VolumeFindings(unapproved), impact.CustomResourceFindings(unapproved))
	for i := range refusals {
		refusals[i].Details = append(refusals[i].Details, "the plan that was approved did not show this")
	}
	if len(refusals) > 0 {
		return Refusal(refusals)
	}
	newlyKept := slices.DeleteFunc(slices.Clone(found.Kept), func(k impact.Kept) bool { return g.shown.Has(k.UID) })
	for _, f := range slices.Concat(impact.DataFindings(unapproved), impact.KeptFindings(newlyKept)) {
		g.opts.Note(f)
	}
	for _, dependent := range unapproved {
		g.shown.Insert(dependent.UID)
	}
	for _, kept := range newlyKept {
		g.shown.Insert(kept.UID)
	}
	return nil
}

// isApproved reports whether the user has accepted the loss of a volume, or has been shown any other dependent.
func (g *Gate) isApproved(dependent impact.Dependent) bool {
	if dependent.Class() == impact.Volume {
		return dependent.Accepted
	}
	return g.shown.Has(dependent.UID) && !dependent.Opaque
}
