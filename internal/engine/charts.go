package engine

import (
	"context"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/plan"
)

// HistoryWithCharts is History, and also finds the charts of the revisions that release 0.1.0 stored. That takes their bundles.
func (r *Release) HistoryWithCharts(ctx context.Context) ([]plan.Revision, error) {
	revisions, err := r.History(ctx)
	for i, revision := range revisions {
		namesItsCharts := revision.Charts != nil || len(revision.Sources) == 0 || revision.Sources[0].Inputs != ""
		if namesItsCharts {
			continue
		}
		revisions[i].Charts = r.chartsOfOldRevision(ctx, revision)
	}
	return revisions, err
}

func (r *Release) chartsOfOldRevision(ctx context.Context, revision plan.Revision) []bundle.Chart {
	fromLocations := provenance.ChartsFromLocations(revision.Sources)
	b, err := r.Bundle(ctx, revision.Number)
	if err != nil {
		return fromLocations // The history is also for a user who may not read the bundles.
	}
	return provenance.ChartsFromLabels(b, fromLocations)
}
