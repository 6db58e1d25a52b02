package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/store"
	"dunnage.dev/dunnage/plan"
)

// List is store.List with the releases whose head Secret has been deleted, or has lost its labels. Their chunks lead to them.
func List(ctx context.Context, c *kube.Cluster, namespace string) ([]plan.Summary, error) {
	withChunks := kube.Prefetch(true, func() (sets.Set[plan.Release], error) { return store.WithChunks(ctx, c, namespace) })
	summaries, err := store.List(ctx, c, namespace)
	headless, chunksErr := withChunks()
	if chunksErr != nil {
		return summaries, cmp.Or(err, chunksErr)
	}
	for _, summary := range summaries {
		headless.Delete(summary.Release)
	}
	served := kube.Prefetch(false, func() (*catalog.Catalog, error) { return c.Catalog(ctx) })
	var unread []error
	for name := range headless {
		// Chunks alone prove no release: a first install may be under way, or a delete may have been killed.
		r := Open(c, name)
		rec, err := r.load(ctx, served, nil)
		switch {
		case errors.Is(err, blob.ErrNewerFormat): // It has a head, which store.List has reported.
		case err != nil:
			unread = append(unread, fmt.Errorf("read the record of release %s: %w", name, err))
		case rec != nil:
			summary := plan.Summary{Release: name, Revision: rec.Latest().Revision, Stack: rec.Stack, Damage: r.damage()}
			summary.Revision.Objects = cmp.Or(summary.Revision.Objects, len(rec.Inventory))
			summaries = append(summaries, summary)
		}
	}
	slices.SortFunc(summaries, store.ByRelease)
	return summaries, errors.Join(err, errors.Join(unread...))
}
