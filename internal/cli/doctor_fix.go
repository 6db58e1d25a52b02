package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/doctor"
	"dunnage.dev/dunnage/plan"
)

const defaultFixTimeout = 5 * time.Minute

// fix makes the one repair that --fix names.
func (a *app) fix(ctx context.Context, f *doctorFlags) error {
	name, object, _ := strings.Cut(f.fixes[0], "=")
	if name == "" || object == "" {
		return usagef("--fix takes CODE=OBJECT, as in the commands that 'dunnage doctor' prints")
	}
	if len(f.contexts) > 0 {
		a.conn.overrides.CurrentContext = f.contexts[0]
	}
	cluster, err := a.conn.connect()
	if err != nil {
		return err
	}
	prompt := dataPrompt{app: a, question: "Repair?", title: "Repairing", yes: f.yes}
	shown := 0
	options := doctor.FixOptions{
		Backups: backup.Target{Namespace: a.conn.namespace, Dir: f.backupDir},
		Timeout: time.Duration(f.timeout), DryRun: f.dryRun, Allow: f.allow.given,
		Finalizer: f.finalizer, KeepVolumes: f.keepVolumes,
		Confirm: func(ctx context.Context, p *doctor.FixPlan) error {
			shown = len(p.Findings)
			return prompt.confirm(ctx, report.FixPlan{Cluster: a.conn.cluster, FixPlan: p})
		},
	}
	a.progress.Begin("Examining", 0)
	result, err := doctor.Fix(ctx, cluster, plan.Code(name), object, options)
	if result.Plan == nil {
		return err
	}
	d := report.Fix{Cluster: a.conn.cluster, FixResult: *result, Shown: shown}
	switch {
	case !prompt.confirmed:
		d.Shown = len(result.Plan.Findings)
		preview := report.FixPlan{Cluster: a.conn.cluster, FixPlan: result.Plan}
		return a.conclude(&d, &d.Error, exitRefused, nil, prompt.endUnconfirmed(ctx, preview, result.Plan.Findings, err))
	case err != nil:
		return a.conclude(&d, &d.Error, exitStopped, nil, errors.New(a.explain(ctx, err)+"\n"+runAgain))
	}
	return a.conclude(&d, &d.Error, exitDone, nil, nil)
}
