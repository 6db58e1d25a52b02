package cli

import (
	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/planfile"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/plan"
)

func (a *app) planCommand() *cobra.Command {
	var flags runFlags
	var sources sourceFlags
	var graph choice
	var detailed bool
	var out string
	cmd := &cobra.Command{
		Use:   "plan RELEASE SOURCE...",
		Short: "Show what apply would do, and write nothing",
		Long: "Show what apply would do, and every reason why it would be refused. Write nothing.\n" +
			"It needs only read permissions, including on the release's Secrets.\n\n" + sourceHelp,
		Example: `  dunnage plan shop ./deploy -n shop
  dunnage plan shop ./deploy -n shop --detailed-exitcode -o json
  dunnage plan shop ./deploy -n shop --out shop.plan -o markdown
  dunnage plan shop ./deploy -n shop --graph dot | dot -Tsvg > plan.svg`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if graph.value != "" && a.json() {
				return usagef("--graph and -o json both ask for stdout; the JSON has the graph in each step's \"after\"")
			}
			if graph.value != "" && a.output.value == "markdown" {
				return usagef("--graph and -o markdown both ask for stdout")
			}
			if cmd.Flags().Changed("out") && out == "" {
				return usagef("--out needs the name of a file")
			}
			a.stdinTaken, a.showSecrets, a.unfold = sources.readStdin(args[1:]), flags.showSecrets, flags.unfold
			options, err := flags.options(false)
			if err != nil {
				return err
			}
			client, err := a.conn.client()
			if err != nil {
				return err
			}
			release := a.conn.release(args[0])
			sources.options.Adopt = flags.adopt
			var b *bundle.Bundle
			var pin planfile.Pin
			if out != "" {
				b, pin, err = a.loadPinned(cmd.Context(), client, release, &sources, args[1:], true)
			} else {
				b, err = a.loadFor(cmd.Context(), client, release, &sources, args[1:])
			}
			if err != nil {
				return err
			}
			a.progress.Begin("Planning", 0)
			p, err := client.Plan(cmd.Context(), release, b, options)
			if err != nil {
				return err
			}
			if out != "" && !p.Findings.Refused() {
				hidden, err := withSecretsHidden(cmd.Context(), client, p, b, options)
				if err != nil {
					return err
				}
				if err := a.savePlan(cmd.Context(), out, hidden, pin, sources.saved(args[1:]), options); err != nil {
					return err
				}
			}
			return a.reportPlan(p, graph.value, detailed)
		},
	}
	bindDetailedExitCode(cmd, &detailed)
	graph.bind(cmd, "graph", "", "print the steps and the reasons for their order as a graph", "dot", "mermaid")
	flags.bindPlan(cmd)
	flags.bindAdopt(cmd)
	sources.bindForRelease(cmd)
	sources.bindRegenerate(cmd)
	cmd.Flags().StringVar(&out, "out", "", "save the plan to this `file` for apply --plan, unless it is refused")
	a.bindOutput(cmd, "markdown")
	a.conn.bind(cmd)
	return cmd
}

func (a *app) reportPlan(p *plan.Plan, graph string, detailed bool) error {
	d := a.planReport(p)
	a.warnings = nil
	if d.Findings.Refused() {
		d.Error = "apply would be " + refusal(d.Findings)
	}
	a.progress.End()
	var err error
	switch graph {
	case "dot":
		err = a.write(report.Dot(d.Plan))
	case "mermaid":
		err = a.write(report.Mermaid(d.Plan))
	default:
		err = a.printOrMarkdown(d)
	}
	if graph != "" {
		a.progress.Print(report.Failure{Findings: d.Findings})
	}
	return a.endPlan(err, d.Error, detailed && d.HasChanges())
}

// endPlan returns what ends a command that has printed a plan. Refused, if set, says why apply would be refused.
func (a *app) endPlan(printErr error, refused string, pending bool) error {
	switch {
	case printErr != nil:
		return printErr
	case refused != "":
		a.progress.Gap()
		return exit(exitRefused, nil, refused)
	case pending:
		return exit(exitPending, nil, "")
	}
	return nil
}

func bindDetailedExitCode(cmd *cobra.Command, detailed *bool) {
	cmd.Flags().BoolVar(detailed, "detailed-exitcode", false, "exit with 2 if there are changes")
}
