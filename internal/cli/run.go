package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/plan"
)

// runsKey annotates a command whose JSON is a report.Run even when it fails early.
const runsKey = "runs"

// run is one apply, rollback or delete, from its flags to its report.
type run struct {
	*app
	client  *dunnage.Client
	release plan.Release
	options dunnage.Options
	// notes are shown after a run that succeeds.
	notes string
	// shown is set once the plan has been printed.
	shown bool
	// unrecorded is set for "delete --source", which removes objects that belong to no release.
	unrecorded bool
}

// newRun checks the flags and reads the kubeconfig. Verb and doing name the
// work in the prompt and in the progress, as in "Apply" and "Applying".
func (a *app) newRun(flags *runFlags, name, verb, doing string) (*run, error) {
	a.showSecrets, a.unfold = flags.showSecrets, flags.unfold
	options, err := flags.options(a.asks(flags))
	if err != nil {
		return nil, err
	}
	client, err := a.conn.client()
	if err != nil {
		return nil, err
	}
	r := &run{app: a, client: client, release: a.conn.release(name), options: options}
	if !flags.yes {
		r.options.Confirm = func(ctx context.Context, p *plan.Plan) error {
			r.shown = true
			question := fmt.Sprintf("%s %s?", verb, r.release)
			if r.unrecorded || p.Operation == plan.OpCRDs {
				question = verb + "?"
			}
			if err := a.confirm(ctx, a.planReport(p), question, false); err != nil {
				return err
			}
			a.progress.Begin(doing, 0)
			return nil
		}
	}
	walk := report.RunProgress{Progress: a.progress, Title: doing}
	r.options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventWalking {
			a.startWriting()
			// If stdout is broken, the run goes on. That is reported when the result cannot be written.
			_ = r.show(e.Plan)
		}
		walk.Event(e)
	}
	return r, nil
}

// asks reports whether a run with these flags will have its plan confirmed at a terminal.
func (a *app) asks(flags *runFlags) bool {
	keyboard := a.keyboard()
	if keyboard == nil {
		return false
	}
	_ = keyboard.Close()
	return !flags.yes && !flags.dryRun
}

// planReport returns a plan with the warnings from loading among its findings.
func (a *app) planReport(p *plan.Plan) report.Plan {
	merged := *p
	merged.Findings = append(append(plan.Findings{}, a.warnings...), p.Findings...)
	merged.Steps = append([]plan.Step{}, p.Steps...)
	return report.Plan{Cluster: a.conn.cluster, Plan: &merged, Unfold: a.unfold}
}

// show prints the first plan of the run, once.
func (r *run) show(p *plan.Plan) error {
	if r.shown {
		return nil
	}
	r.shown = true
	return r.preview(r.planReport(p), false)
}

// finish reports how the run ended.
func (r *run) finish(ctx context.Context, result *plan.Result, runErr error) error {
	d := report.Run{
		Cluster: r.conn.cluster, Release: r.release, Result: *result,
		BackupFiles: r.options.BackupDir != "", Unrecorded: r.unrecorded,
	}
	var printErr error
	if result.Plan != nil {
		printErr = r.show(result.Plan)
		d.Plan = r.planReport(result.Plan).Plan
	} else {
		d.Findings = slices.Concat(r.warnings, d.Findings)
	}
	r.warnings = nil
	code := exitDone
	if runErr != nil {
		code, d.Error = r.ending(ctx, result, runErr)
	} else if result.Outcome == plan.Done {
		d.Notes = r.notes
	}
	r.progress.End()
	if r.shown && !r.json() && report.Text(d, report.Style{}) != "" {
		printErr = errors.Join(printErr, r.write("\n"))
	}
	printErr = errors.Join(printErr, r.print(d))
	if runErr != nil {
		if r.shown && !r.json() {
			r.progress.Gap()
		}
		return exit(code, d.Findings, d.Error)
	}
	return afterSuccess(printErr)
}

// afterSuccess ends a run that has succeeded. The exit code describes the state of the cluster, even if the report is lost.
func afterSuccess(printErr error) error {
	if printErr == nil {
		return nil
	}
	return exit(exitDone, nil, "the run is done, but its report could not be written: "+printErr.Error())
}

// ending returns the exit code and the error message of a run that did not succeed.
func (r *run) ending(ctx context.Context, result *plan.Result, err error) (int, string) {
	cause := r.explain(ctx, r.conn.missing(r.release, err))
	isFailedUpgrade := ctx.Err() == nil && result.Plan != nil && result.Plan.Operation == plan.OpUpgrade
	switch {
	case result.Outcome == plan.WentBack && result.Revision == 0:
		return exitWentBack, cause + "\nThe run was rolled back: the release is not installed."
	case result.Outcome == plan.WentBack:
		return exitWentBack, cause + "\nThe run was rolled back to what was there before, so 'dunnage rollback' is not needed."
	case result.Outcome == plan.Stopped && r.options.Reviewed != nil:
		return exitStopped, cause + "\n" + planAgain
	case result.Outcome == plan.Stopped && isFailedUpgrade && r.options.NoRollback:
		return exitStopped, fmt.Sprintf("%s\n%s\nFix the cause first, or undo the upgrade: dunnage rollback %s -n %s",
			cause, runAgain, r.release.Name, r.release.Namespace)
	case result.Outcome == plan.Stopped:
		return exitStopped, cause + "\n" + runAgain
	case errors.Is(err, dunnage.ErrRefused) && result.Plan != nil && result.Plan.Findings.Refused():
		return exitRefused, refusal(result.Plan.Findings) + nothingChanged
	case result.Plan != nil:
		return exitRefused, cause + nothingChanged
	}
	return exitRefused, cause
}
