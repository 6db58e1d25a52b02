package read

import (
	"context"
	"maps"
	"slices"
	"time"

	"dunnage.dev/dunnage/internal/command/doctor"
	"dunnage.dev/dunnage/internal/console/live"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// examineEvery is the least time between two examinations. One lists every object of the cluster, so it cannot follow each change.
const examineEvery = time.Minute

// Doctor returns the latest examination of the cluster, and makes a new one if that is too old. A quick read makes none.
func (r *Reader) Doctor(ctx context.Context, quick bool) (*view.Diagnosis, error) {
	if quick {
		return &view.Diagnosis{}, nil
	}
	// A second tab waits for the examination of the first.
	if err := r.examining.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer r.examining.Release(1)
	type key struct{}
	// The doctor reads the whole cluster, whichever namespace the user has chosen.
	return live.Periodic(WithNamespace(ctx, ""), r.hub, key{}, examineEvery, r.examine)
}

func (r *Reader) examine(ctx context.Context) (*view.Diagnosis, error) {
	began := time.Now()
	// The doctor has its own, shorter timeout for a conversion webhook, and must be the one to notice that it hangs.
	report, err := doctor.Examine(alone(ctx), r.cluster, doctor.Options{})
	if err != nil {
		return nil, err
	}
	v := &view.Diagnosis{Examined: began, CRDs: report.CRDs, Objects: report.Objects, Findings: []view.Trouble{}, Unchecked: []view.Trouble{}}
	secrets := redact.New().Unless(r.showSecrets)
	quotesCluster := func(f doctor.Finding) bool { return f.Severity != plan.Unchecked }
	if !r.showSecrets && slices.ContainsFunc(report.Findings, quotesCluster) {
		secrets = r.secretsOfAll(ctx, slices.Concat(slices.Collect(maps.Values(r.releasesByNamespace(ctx)))...))
	}
	for _, found := range report.WithFlags(r.connectionFlags, nil).Findings {
		trouble := view.Trouble{Finding: secrets.Findings(plan.Findings{found.Finding})[0]}
		for _, repair := range found.Repairs {
			trouble.Repairs = append(trouble.Repairs, view.Repair{Action: repair.Action, Line: repair.Line()})
		}
		if found.Severity == plan.Unchecked {
			v.Unchecked = append(v.Unchecked, trouble)
		} else {
			v.Findings = append(v.Findings, trouble)
		}
	}
	// The report has the worst last, where a terminal shows it.
	slices.SortStableFunc(v.Findings, func(a, b view.Trouble) int { return tally.BySeverity(b.Finding, a.Finding) })
	return v, nil
}
