package engine

import (
	"context"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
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

// trimHistory bounds the history. It keeps the last record.MaxRevisions revisions that are not repairs, the repairs that are
// among the last record.MaxRevisions runs, and the last revision that succeeded however old it is.
func (d *recordDraft) trimHistory() {
	rec := d.record
	lastGood, oldestRepair := 0, rec.Next()-record.MaxRevisions
	if good := rec.LastGood(rec.Next()); good != nil {
		lastGood = good.Number
	}
	repairs := repairsOf(rec.Revisions)
	surplus := len(rec.Revisions) - repairs.Len() - record.MaxRevisions
	var kept []record.Revision
	for _, revision := range rec.Revisions {
		expired := revision.Number < oldestRepair
		if !repairs.Has(revision.Number) {
			expired = surplus > 0
			surplus--
		}
		if !expired || revision.Number == lastGood {
			kept = append(kept, revision)
		}
	}
	rec.Revisions = kept
}

// repairsOf returns the numbers of the revisions that only applied the bundle of a successful one again, with no other in between.
func repairsOf(revisions []record.Revision) sets.Set[int] {
	repairs := sets.New[int]()
	installed := ""
	for _, revision := range revisions {
		switch {
		case installed != "" && revision.Digest == installed:
			repairs.Insert(revision.Number)
		case revision.State == plan.Succeeded && revision.Damage == "":
			installed = revision.Digest
		default:
			installed = ""
		}
	}
	return repairs
}
