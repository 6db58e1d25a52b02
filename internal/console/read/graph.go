package read

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/plan"
)

// Graph returns the releases and what they need of each other. A quick read leaves out the needs, and the releases' health.
func (r *Reader) Graph(ctx context.Context, quick bool) (*view.Graph, error) {
	releases, err := r.Releases(ctx, quick)
	if err != nil {
		return nil, err
	}
	v := &view.Graph{Releases: *releases, Needs: []view.Need{}}
	if quick {
		return v, nil
	}
	// The needs are cached apart from the health, which changes far more often.
	type key struct{}
	found, err := live.Costly(ctx, r.hub, key{}, r.needsAmongReleases)
	if err != nil {
		return nil, err
	}
	v.Needs, v.Problems = append(v.Needs, found.needs...), slices.Concat(v.Problems, found.problems)
	return v, nil
}

type releaseNeeds struct {
	needs    []view.Need
	problems []string
}

func (r *Reader) needsAmongReleases(ctx context.Context) (found releaseNeeds, _ error) {
	kinds, err := r.cluster.Catalog(ctx)
	if err != nil {
		return found, err
	}
	releases, err := r.Releases(ctx, true)
	if err != nil {
		return found, err
	}
	var byLabel *labelled
	if releases.FromLabels {
		byLabel, err = r.labelled(ctx)
		if err != nil {
			return found, err
		}
	}
	installed, unread := make([]stack.Installed, len(releases.Releases)), make([]error, len(releases.Releases))
	var group errgroup.Group
	group.SetLimit(releasesAtOnce)
	for i, row := range releases.Releases {
		installed[i].Release = row.Release
		if row.FromLabels {
			installed[i].Bundle = byLabel.outline(row.Release)
			continue
		}
		group.Go(func() error {
			installed[i].Bundle, unread[i] = r.recordedOutline(ctx, row.Release)
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return found, err
	}
	for i, err := range unread {
		if err != nil {
			found.problems = append(found.problems, fmt.Sprintf("the needs of %s are not known: %v", installed[i].Release, err))
		}
	}
	for _, use := range stack.UsesAmong(installed, kinds) {
		found.needs = append(found.needs, view.Need{
			Release: use.User, On: use.Provider, Object: use.Provided, Reason: use.Reason, Count: use.Count, Soft: !use.Essential,
		})
	}
	return found, nil
}

// recordedOutline returns the outlines of the objects that a release last applied. Those of all releases are in memory at once.
func (r *Reader) recordedOutline(ctx context.Context, name plan.Release) (*bundle.Bundle, error) {
	previous, err := engine.Open(r.cluster, name).Previous(ctx)
	if previous == nil {
		return nil, err
	}
	outline := &bundle.Bundle{RuntimeKinds: previous.Bundle.RuntimeKinds}
	for _, object := range previous.Bundle.Objects {
		outline.Objects = append(outline.Objects, bundle.Object{Unstructured: outlineOf(object.Unstructured)})
	}
	return outline, nil
}

// outline is recordedOutline for a release that is known only from labels.
func (l *labelled) outline(name plan.Release) *bundle.Bundle {
	outline := &bundle.Bundle{}
	for _, object := range l.objects[name] {
		outline.Objects = append(outline.Objects, bundle.Object{Unstructured: object.outline})
	}
	return outline
}
