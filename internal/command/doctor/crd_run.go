package doctor

import (
	"context"
	"errors"
	"path"
	"strings"

	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

// changeCRDs plans a run of the engine on CRDs that belong to no release, and returns it as one step. The engine checks the
// permissions, takes the locks and passes the gate itself, and refuses to do more than this plan shows.
func (f *fixing) changeCRDs(ctx context.Context, summary string, goal engine.Goal) ([]Step, plan.Findings, error) {
	release := engine.Open(f.cluster, plan.Release{Namespace: f.opts.Backups.Namespace, Name: "doctor-fix"})
	goal.Mode = model.Mode{Unrecorded: true}
	goal.OnlyCRDs, goal.Allow, goal.BackupDir = true, f.opts.Allow, f.opts.Backups.Dir
	planned, err := release.Plan(ctx, goal)
	if err != nil {
		return nil, nil, err
	}
	if !planned.HasChanges() {
		return nil, planned.Findings, nil
	}
	goal.Reviewed = planned
	step := Step{Summary: summary, run: func(ctx context.Context) error {
		result, err := release.Run(ctx, goal, engine.Options{Timeout: f.opts.Timeout})
		for _, location := range result.Backups {
			info := plan.BackupInfo{File: location}
			if goal.BackupDir == "" {
				info = plan.BackupInfo{Namespace: path.Dir(location), Name: path.Base(location)}
			}
			f.result.Backups = append(f.result.Backups, info)
		}
		if errors.Is(err, engine.ErrRefused) && result.Plan != nil {
			result.Findings = append(result.Findings, result.Plan.Findings...)
		}
		f.result.Plan.Findings = append(f.result.Plan.Findings, result.Findings...)
		return err
	}}
	for _, s := range planned.Steps {
		if !s.Action.Writes() {
			continue
		}
		step.Details = append(step.Details, strings.Join(strings.Fields(string(s.Action)+" "+s.Ref.String()+" "+s.Title), " "))
		for _, note := range tally.Lines(s.Notes) {
			step.Details = append(step.Details, "  "+note)
		}
	}
	return []Step{step}, planned.Findings, nil
}
