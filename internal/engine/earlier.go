package engine

import (
	"context"
	"iter"
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/release/record"
)

// earlier is the bundle.History of a record.
type earlier struct {
	release *Release
	rec     *record.Record
}

// Bundles reads each revision only when it is asked for.
func (e earlier) Bundles(ctx context.Context) iter.Seq2[*bundle.Bundle, error] {
	return func(yield func(*bundle.Bundle, error) bool) {
		last := e.rec.LastStored()
		for _, revision := range slices.Backward(e.rec.Revisions) {
			if revision.Manifest == "" || revision.Number == last.Number {
				continue
			}
			b, _, err := e.release.remainsOf(ctx, &revision)
			if !yield(b, err) {
				return
			}
		}
	}
}
