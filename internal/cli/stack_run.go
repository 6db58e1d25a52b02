package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/cli/planfile"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

func (a *app) stackApplyCommand() *cobra.Command {
	r := &stackRun{app: a}
	var planFile nonEmpty
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Install or upgrade a stack's releases",
		Long: `Install or upgrade a stack's releases. Apply shows one plan and asks before it
writes. A release that fails is rolled back alone: those that need it do not
start, and the others finish. Running again finishes the stack.

With --plan, apply carries out a plan from 'dunnage stack plan --out' without
asking, and refuses whatever that plan did not show. FILE may be left out.

` + stackHelp,
		Example: `  dunnage stack apply stack.yaml -e prod
  dunnage stack apply stack.yaml --prune --yes
  dunnage stack apply --plan prod.plan
  helmfile build --embed-values | dunnage stack apply - --adopt`,
		Args: func(cmd *cobra.Command, args []string) error {
			if planFile != "" && len(args) == 0 {
				return nil
			}
			return arguments(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			p, err := r.planApply(cmd, string(planFile), args)
			if err != nil {
				return err
			}
			return r.carryOut(cmd.Context(), p, "Apply", "Applying")
		},
	}
	cmd.Flags().Var(&planFile, "plan", "carry out the plan in this `file`, and nothing else")
	r.bindApplying(cmd)
	r.bindExecution(cmd)
	r.flags.bindNoRollback(cmd)
	return cmd
}

func (r *stackRun) planApply(cmd *cobra.Command, planFile string, args []string) (*stack.Plan, error) {
	if planFile == "" {
		if err := r.open(cmd, args[0], planfile.Settings{}); err != nil {
			return nil, err
		}
		return r.cluster.PlanApply(cmd.Context(), r.stack, r.options)
	}
	saved, err := planfile.ReadStack(planFile)
	if err != nil {
		return nil, err
	}
	location, err := r.resume(saved.Input, args)
	if err != nil {
		return nil, err
	}
	if len(args) == 0 && location == "-" && !r.hasPipedInput() {
		return nil, fmt.Errorf("%s does not contain its stack, which came from stdin\nPipe the stack in again, or name its FILE", planFile)
	}
	r.flags.yes = true
	if err := r.open(cmd, location, saved.Settings); err != nil {
		return nil, err
	}
	return r.follow(cmd.Context(), saved)
}

// hasPipedInput reports whether stdin is no terminal, and has anything to read. It consumes nothing.
func (a *app) hasPipedInput() bool {
	if a.In == nil || isTerminal(a.In) {
		return false
	}
	buffered := bufio.NewReader(a.In)
	a.In = buffered
	_, err := buffered.Peek(1)
	return err == nil
}

func (a *app) stackDeleteCommand() *cobra.Command {
	r := &stackRun{app: a}
	var crds bool
	cmd := &cobra.Command{
		Use:   "delete FILE",
		Short: "Remove a stack's releases",
		Long: `Remove those of a stack's releases that are installed, each before the releases
that it uses. Every one is removed as by 'dunnage delete', so CRDs stay unless
--crds is given. No source is loaded.

` + stackHelp,
		Example: `  dunnage stack delete stack.yaml -e prod
  dunnage stack delete stack.yaml --crds --dry-run`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.open(cmd, args[0], planfile.Settings{}); err != nil {
				return err
			}
			r.options.RemoveCRDs = crds
			p, err := r.cluster.PlanDelete(cmd.Context(), r.stack, r.options)
			if err != nil {
				return err
			}
			if crds && len(p.Releases) == 0 {
				a.progress.Say("--crds removes only the CRDs of installed releases. For those that an earlier delete has left, run: " +
					"dunnage stack render FILE | dunnage delete --source - --only crds")
			}
			return r.carryOut(cmd.Context(), p, "Delete", "Deleting")
		},
	}
	cmd.Flags().BoolVar(&crds, "crds", false, "also remove the CRDs that no other release ships")
	r.bind(cmd)
	r.flags.bindUnscopedPlan(cmd)
	r.releases.bindPrune(cmd, "delete")
	r.bindExecution(cmd)
	return cmd
}

func (a *app) stackForgetCommand() *cobra.Command {
	r := &stackRun{app: a, flags: runFlags{wait: true}}
	cmd := &cobra.Command{
		Use:   "forget FILE",
		Short: "Drop the records of a stack's releases, and leave everything running",
		Long: `Do for each of a stack's releases what 'dunnage forget' does. Charts are handed
to Helm, so that 'helmfile sync' takes them over again.

` + stackHelp,
		Example: "  helmfile build --embed-values | dunnage stack forget -",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := r.open(cmd, args[0], planfile.Settings{}); err != nil {
				return err
			}
			p, err := r.cluster.PlanForget(cmd.Context(), r.stack, r.options)
			if err != nil {
				return err
			}
			return r.carryOut(cmd.Context(), p, "Forget", "Forgetting")
		},
	}
	r.bind(cmd)
	r.releases.bindPrune(cmd, "forget")
	r.bindExecution(cmd)
	return cmd
}

func (r *stackRun) bindExecution(cmd *cobra.Command) {
	r.flags.bindExecution(cmd)
	cmd.Flags().Lookup("timeout").Usage += ", in place of each release's own"
	r.bindOutput(cmd)
}

// carryOut shows a plan, has it confirmed, runs it, and reports how that ended. Verb and doing are as in newRun.
func (r *stackRun) carryOut(ctx context.Context, p *stack.Plan, verb, doing string) error {
	shown := r.planReport(p)
	d := report.StackRun{
		StackHeading: shown.StackHeading, Outcome: plan.Refused, Plan: &shown, Releases: []report.StackRelease{},
		BackupFiles: r.options.BackupDir != "",
	}
	var printErr error
	writes := p.HasChanges() && !p.Refused() && !r.flags.dryRun
	if writes && !r.flags.yes {
		question := fmt.Sprintf("%s %s?", verb, tally.Of(shown.Changing(), "release"))
		if err := r.confirm(ctx, shown, question, false); err != nil {
			d.Error = r.explain(ctx, err) + nothingChanged
			return r.finish(d, nil, nil)
		}
	} else {
		printErr = r.preview(shown, false) // If stdout is broken, the run goes on.
	}

	var causes plan.Findings
	switch {
	case p.Refused():
		d.Error = stackRefusal(p) + nothingChanged
	case r.flags.dryRun && p.HasChanges():
		d.Outcome = plan.Planned
	case r.flags.dryRun:
		d.Outcome = plan.Unchanged
	default:
		d, causes = r.withResult(ctx, d, p.Run(ctx, r.observer(p, verb, doing)))
	}
	return r.finish(d, causes, printErr)
}

// observer starts to show the progress of a run, and returns what keeps that up to date.
func (r *stackRun) observer(p *stack.Plan, verb, doing string) stack.Observer {
	if p.HasChanges() {
		r.startWriting()
	}
	progress := report.NewStackProgress(r.progress, doing, p)
	observer := progress.Observer()
	observer.OnEvent = func(release plan.Release, e plan.Event) {
		if e.Type == plan.EventWalking {
			r.startWriting()
		}
		progress.Event(release, e)
	}
	if !r.flags.yes {
		observer.Confirm = func(ctx context.Context, now *plan.Plan) error {
			defer progress.Resume()
			question := fmt.Sprintf("%s now differs from the plan that was shown. %s it?", now.Release, verb)
			return r.confirm(ctx, r.app.planReport(now), question, false)
		}
	}
	return observer
}

// withResult adds the result of a run to its report. It also returns the findings of the releases that have failed.
func (r *stackRun) withResult(ctx context.Context, d report.StackRun, result *stack.Result) (_ report.StackRun, causes plan.Findings) {
	d.Outcome = result.Outcome
	var failures []string
	for _, release := range result.Releases {
		described := report.StackRelease{ReleaseResult: release}
		if release.Err != nil {
			described.Error = r.explain(ctx, release.Err)
			causes = append(causes, release.Findings...)
			if errors.Is(release.Err, dunnage.ErrRefused) && release.Plan != nil {
				described.Error = refusal(release.Plan.Findings) + ", when it was planned again"
				causes = append(causes, release.Plan.Findings...)
			}
			failures = append(failures, release.Release.String()+": "+described.Error)
		}
		d.Releases = append(d.Releases, described)
	}
	if len(failures) == 0 {
		failures = []string{"interrupted"} // Nothing else keeps a release from starting.
	}
	d.Error = strings.Join(failures, "\n")
	switch {
	case d.Outcome == plan.Refused:
		d.Error += nothingChanged
	case d.Outcome == plan.WentBack:
		d.Error += "\nEach release that failed was rolled back. Fix the cause, and run again to finish the stack."
	case d.Outcome == plan.Stopped && r.options.Saved != nil:
		d.Error += "\n" + planAgain
	case d.Outcome == plan.Stopped && r.flags.noRollback && ctx.Err() == nil:
		d.Error += "\n" + runAgain + "\nFix the cause first, or undo an upgrade that has failed: dunnage rollback RELEASE -n NAMESPACE"
	case d.Outcome == plan.Stopped:
		d.Error += "\n" + runAgain
	default:
		d.Error = ""
	}
	return d, causes
}

// finish prints the report of a run, and returns what ends the command.
func (r *stackRun) finish(d report.StackRun, causes plan.Findings, printErr error) error {
	r.progress.End()
	if !r.json() && report.Text(d, report.Style{}) != "" {
		printErr = errors.Join(printErr, r.write("\n"))
	}
	printErr = errors.Join(printErr, r.print(d))
	if d.Error == "" {
		return afterSuccess(printErr)
	}
	if !r.json() {
		r.progress.Gap()
	}
	codes := map[plan.Outcome]int{plan.Refused: exitRefused, plan.WentBack: exitWentBack, plan.Stopped: exitStopped}
	return exit(codes[d.Outcome], causes, d.Error)
}
