package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/cli/planfile"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/plan"
)

// stackRun is one plan or run of a stack, from its flags to its report.
type stackRun struct {
	*app
	flags    runFlags
	releases stackFlags

	// These are set by open.
	cluster *stack.Cluster
	stack   *stack.Stack
	options stack.Options
	// settings are the options as a saved plan keeps them.
	settings planfile.Settings
}

func (r *stackRun) bind(cmd *cobra.Command) {
	r.releases.bind(cmd)
	r.conn.bind(cmd)
}

// bindApplying binds the flags that shape the plan of an apply.
func (r *stackRun) bindApplying(cmd *cobra.Command) {
	r.bind(cmd)
	r.flags.bindUnscopedPlan(cmd)
	r.flags.bindAdopt(cmd)
	r.releases.bindPrune(cmd, "delete")
	r.releases.bindLoading(cmd)
}

// open checks the flags, and reads the kubeconfig and the stack. Saved has the settings of a saved plan, if there is one.
func (r *stackRun) open(cmd *cobra.Command, location string, saved planfile.Settings) error {
	if r.releases.prune && len(r.releases.selectors) > 0 {
		return usagef("--selector leaves releases out, so it cannot be combined with --prune")
	}
	r.stdinTaken, r.unfold = location == "-", r.flags.unfold
	executes := cmd.Annotations[runsKey] != ""
	options, err := r.flags.options(executes && r.asks(&r.flags))
	if err != nil {
		return err
	}
	if !cmd.Flags().Changed("timeout") {
		options.Timeout = 0 // The file may give each release its own.
	}
	options = withSettings(options, saved)
	r.settings = settingsOf(options)
	if r.options, err = stack.OptionsOf(options); err != nil {
		return err
	}
	r.options.Selectors, r.options.Prune, r.options.Loading = r.releases.selectors, r.releases.prune, r.releases.loading
	r.options.Preview = !executes
	if r.cluster, r.stack, err = r.openStack(location, &r.releases); err != nil {
		return err
	}
	r.progress.Begin("Planning", 0)
	return nil
}

// planReport returns a plan with the warnings about the stack's file among its findings.
func (r *stackRun) planReport(p *stack.Plan) report.StackPlan {
	d := report.StackPlan{StackHeading: r.stackHeading(p.Stack, &r.releases), Releases: p.Releases, Unfold: r.unfold}
	d.Findings = append(append(plan.Findings{}, r.warnings...), p.Findings...)
	r.warnings = nil
	for _, release := range p.Releases {
		rewordForStack(release.Findings)
		if release.Plan != nil {
			rewordForStack(release.Plan.Findings)
		}
	}
	return d
}

// rewordForStack replaces the remedies that name a flag which only the commands for one release have.
func rewordForStack(findings plan.Findings) {
	for i, finding := range findings {
		var remedies []plan.Remedy
		for _, offered := range finding.Remedies {
			switch offered.Setting {
			case remedy.ReuseValues, remedy.SetLiteral: // The stack's file has all of a chart's values.
			case remedy.WatchNamespace:
				remedies = append(remedies, remedy.Do(offered.Action+", in the source's watchNamespaces"))
			case remedy.Regenerate:
				offered.Action += ", in a 'dunnage apply' of this release alone"
				remedies = append(remedies, offered)
			default:
				remedies = append(remedies, offered)
			}
		}
		if !slices.Equal(remedies, finding.Remedies) {
			findings[i] = remedy.Offer(finding, remedies...)
		}
	}
}

// stackRefusal counts a plan's errors, and names the releases that have them.
func stackRefusal(p *stack.Plan) string {
	var names []string
	for _, release := range p.Releases {
		if release.AllFindings().Refused() {
			names = append(names, release.Release.String())
		}
	}
	if len(names) == 0 {
		return refusal(p.Findings)
	}
	return refusal(p.AllFindings()) + "; see " + strings.Join(names, ", ")
}

func (a *app) stackPlanCommand() *cobra.Command {
	r := &stackRun{app: a}
	var detailed bool
	var out nonEmpty
	cmd := &cobra.Command{
		Use:   "plan FILE",
		Short: "Show what stack apply would do, and write nothing",
		Long: `Show the order of a stack's releases, what apply would do to each, and every
reason why it would be refused. Write nothing. Each release is checked against
the cluster as those before it will leave it.

` + stackHelp,
		Example: `  dunnage stack plan stack.yaml -e prod
  dunnage stack plan stack.yaml -l tier=base --detailed-exitcode -o json
  dunnage stack plan stack.yaml -e prod --out prod.plan -o markdown
  helmfile build --embed-values | dunnage stack plan -`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			if err := r.open(cmd, args[0], planfile.Settings{}); err != nil {
				return err
			}
			p, err := r.cluster.PlanApply(ctx, r.stack, r.options)
			if err != nil {
				return err
			}
			if out != "" && !p.Refused() {
				if err := r.save(ctx, string(out), args[0], p); err != nil {
					return err
				}
			}
			d := r.planReport(p)
			if p.Refused() {
				d.Error = "apply would be " + stackRefusal(p)
			}
			return a.endPlan(a.printOrMarkdown(d), d.Error, detailed && p.HasChanges())
		},
	}
	bindDetailedExitCode(cmd, &detailed)
	cmd.Flags().Var(&out, "out", "save the plan to this `file` for stack apply --plan, unless it is refused")
	r.bindApplying(cmd)
	a.bindOutput(cmd, "markdown")
	return cmd
}
