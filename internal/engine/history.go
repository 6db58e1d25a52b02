package engine

import (
	"context"
	"iter"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/release/record"
)

// bundleHistory is the bundle.History of a record: the bundles before the last one, newest first.
type bundleHistory struct {
	release *Release
	rec     *record.Record
}

// Bundles reads each revision only when it is asked for.
func (h bundleHistory) Bundles(ctx context.Context) iter.Seq2[*bundle.Bundle, error] {
	return func(yield func(*bundle.Bundle, error) bool) {
		last := h.rec.LastStored()
		for _, revision := range slices.Backward(h.rec.Revisions) {
			if revision.Manifest == "" || revision.Number == last.Number {
				continue
			}
			b, _, err := h.release.readableBundle(ctx, &revision)
			if !yield(b, err) {
				return
			}
		}
	}
}
