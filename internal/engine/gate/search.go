package gate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/observe"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// search is the last search for dependents in one scope.
type search struct{ began, ended time.Time }

// serves reports whether a search is recent enough for a target. One that took long, as in
// a large cluster, serves for longer, so that a run spends at most a fifth of its time on searches.
func (s search) serves(t *target) bool {
	const lifetime, share = time.Second, 4
	return s.began.After(t.known) && time.Since(s.ended) < max(lifetime, share*s.ended.Sub(s.began))
}

// searchFor returns a target once all that goes with it is known, approved and backed up.
func (g *Gate) searchFor(ctx context.Context, uid types.UID) (*target, error) {
	t := g.targets[uid]
	switch {
	case t == nil:
		return nil, errors.New("the plan does not destroy it")
	case !t.HasImpact(), t.destroyed.Load(), g.everywhere.serves(t):
		return t, nil
	case !t.ReachesCluster() && g.near.serves(t):
		return t, nil
	}
	began := time.Now()
	if err := g.search(ctx, t.ReachesCluster()); err != nil {
		return nil, err
	}
	if t.ReachesCluster() {
		g.everywhere = search{began, time.Now()}
	} else {
		g.near = search{began, time.Now()}
	}
	return t, nil
}

// search serves all the targets that are still there, so that those which follow need no search or backup of their own.
func (g *Gate) search(ctx context.Context, everywhere bool) error {
	request, scope := g.remaining(everywhere)
	kinds, err := g.c.Catalog(ctx)
	if err != nil {
		return fmt.Errorf("read the cluster's kinds: %w", err)
	}
	for _, unlisted := range g.planned.Unlisted {
		// The plan has told of these. One behind a webhook that is down would hold up each search.
		if !unlisted.OnlyElsewhere {
			delete(kinds.Kinds, unlisted.GroupKind)
			delete(kinds.Down, unlisted.Group)
		}
	}
	survey, err := observe.Survey(ctx, g.c, kinds, request, scope)
	if err != nil {
		return err
	}
	for _, unlisted := range survey.Unlisted {
		told := slices.ContainsFunc(g.planned.Unlisted, func(u impact.Unlisted) bool {
			return u.GroupKind == unlisted.GroupKind && unlisted.OnlyElsewhere
		})
		if !told && slices.ContainsFunc(scope, func(t impact.Target) bool { return !t.Disposable && unlisted.HidesVolumesOf(t) }) {
			return fmt.Errorf("look for volumes that would be deleted too: %w", unlisted.Err)
		}
	}
	found := impact.Assess(request, survey)
	found.Dependents = slices.DeleteFunc(found.Dependents, func(d impact.Dependent) bool { return g.isDestroyed(d.Target.UID) })
	found.Kept = slices.DeleteFunc(found.Kept, func(k impact.Kept) bool { return g.isDestroyed(k.Target.UID) })
	if err := g.checkConsent(found); err != nil {
		return err
	}
	if err := g.keep(ctx, found.Kept); err != nil {
		return err
	}
	return g.backUpChanged(ctx, found)
}

// remaining returns the request as it stands, and the targets that a search has to cover. Those that are
// still there come first, so that a dependent of several is found with one of them.
func (g *Gate) remaining(everywhere bool) (request impact.Request, scope []impact.Target) {
	var pending, destroyed []impact.Target
	for _, t := range g.targets {
		if t.destroyed.Load() {
			destroyed = append(destroyed, t.Target)
			continue
		}
		pending = append(pending, t.Target)
		if t.HasImpact() && (everywhere || !t.ReachesCluster()) {
			scope = append(scope, t.Target)
		}
	}
	slices.SortFunc(pending, func(a, b impact.Target) int { return a.Ref().Compare(b.Ref()) })
	request = g.request
	request.Targets = slices.Concat(pending, destroyed)
	return request, scope
}

// checkConsent refuses what would have needed a flag had the plan found it. Any other dependent
// that is new is reported and backed up: operators make Secrets and ConfigMaps all the time.
func (g *Gate) checkConsent(found impact.Assessment) error {
	unshown := slices.DeleteFunc(slices.Clone(found.Dependents), func(d impact.Dependent) bool {
		if d.Class() == impact.Volume {
			return d.Accepted
		}
		return g.shown.Has(d.UID) && !d.Opaque
	})
	refusals := slices.Concat(impact.VolumeFindings(unshown), impact.ForeignFindings(unshown))
	for i := range refusals {
		refusals[i].Details = append(refusals[i].Details, "the plan that was approved did not show this")
	}
	if len(refusals) > 0 {
		return Refusal(refusals)
	}
	newlyKept := slices.DeleteFunc(slices.Clone(found.Kept), func(k impact.Kept) bool { return g.shown.Has(k.UID) })
	for _, f := range slices.Concat(impact.DataFindings(unshown), impact.KeptFindings(newlyKept)) {
		g.opts.Note(f)
	}
	for _, d := range unshown {
		g.shown.Insert(d.UID)
	}
	for _, k := range newlyKept {
		g.shown.Insert(k.UID)
	}
	return nil
}

// checkAtRisk says which of the custom resources that an operator might have deleted it did delete.
func (g *Gate) checkAtRisk(ctx context.Context) {
	byResource := map[schema.GroupVersionResource][]impact.Dependent{}
	for _, d := range g.atRisk {
		if g.isDestroyed(d.Target.UID) {
			byResource[d.Kind.Resource()] = append(byResource[d.Kind.Resource()], d)
		}
	}
	var lost, unknown tally.Objects
	for resource, dependents := range byResource {
		living := sets.New[types.UID]()
		err := g.c.ListMetadata(ctx, kube.Selection{Resource: resource}, func(object *metav1.PartialObjectMetadata) error {
			if object.DeletionTimestamp == nil {
				living.Insert(object.UID)
			}
			return nil
		})
		for _, d := range dependents {
			switch {
			case living.Has(d.UID):
			case err == nil || apierrors.IsNotFound(err):
				lost.Add(d.Ref(), "")
			default:
				unknown.Add(d.Ref(), err.Error())
			}
		}
	}
	hint := "To have them back: dunnage backup restore BACKUP --with-crds, for " + strings.Join(g.backups, ", ")
	findings := slices.Concat(
		lost.Finding(plan.Finding{Severity: plan.Warning, Code: code.AtRisk, Hint: hint,
			Summary: "an operator's clean-up has deleted " + tally.Of(lost.Count(), "object") + " that the run had backed up"}),
		unknown.Finding(plan.Finding{Severity: plan.Unchecked, Code: code.AtRisk, Hint: hint,
			Summary: "whether an operator's clean-up has deleted " + tally.Of(unknown.Count(), "object") + " cannot be seen"}),
	)
	for _, f := range findings {
		g.opts.Note(f)
	}
}
