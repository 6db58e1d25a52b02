package cli

import (
	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/cli/planfile"
	"dunnage.dev/dunnage/plan"
)

func (a *app) applyCommand() *cobra.Command {
	var flags runFlags
	var sources sourceFlags
	var planFile string
	cmd := &cobra.Command{
		Use:   "apply RELEASE SOURCE...",
		Short: "Install, upgrade, downgrade or repair a release",
		Long: `Install, upgrade, downgrade or repair a release. Apply shows its plan and asks
before it writes. A run that fails is rolled back. A run that was killed is
finished by the next one.

To take a release over from Helm, apply the installed version of its chart under
the same name, with --adopt and --reuse-values. Upgrade afterwards.

With --plan, apply carries out a plan from 'dunnage plan --out' without asking,
and refuses whatever that plan did not show. RELEASE and SOURCE may be left out.

` + sourceHelp,
		Example: `  dunnage apply shop ./deploy -n shop
  dunnage apply shop crds.yaml operator.yaml -n shop --yes
  dunnage apply shop ./chart -n shop --adopt --reuse-values
  dunnage apply shop ./deploy -n shop --allow field-in-use=widgets.example.com
  dunnage apply --plan shop.plan`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("plan") {
				return nil
			}
			return arguments(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			ctx := cmd.Context()
			var saved planfile.File
			if cmd.Flags().Changed("plan") {
				if saved, err = planfile.Read(planFile); err != nil {
					return err
				}
				args = a.resume(saved, args, &sources)
				flags.yes = true
			}
			a.stdinTaken = sources.readStdin(args[1:])
			r, err := a.newRun(&flags, args[0], "Apply", "Applying")
			if err != nil {
				return err
			}
			sources.options.Adopt = flags.adopt
			var b *bundle.Bundle
			if saved.Plan != nil {
				b, err = r.follow(ctx, saved, &sources, args[1:])
			} else {
				b, err = a.loadFor(ctx, r.client, r.release, &sources, args[1:])
			}
			if err != nil {
				return err
			}
			a.progress.Begin("Planning", 0)
			result, err := r.client.Apply(ctx, r.release, b, r.options)
			if flags.showSecrets {
				r.notes = b.Notes
			} else if result.Outcome == plan.Done { // No other run shows them, and hiding their secrets reads every object.
				r.notes = dunnage.Notes(b)
			}
			return r.finish(ctx, result, err)
		},
	}
	cmd.Flags().StringVar(&planFile, "plan", "", "carry out the plan in this `file`, and nothing else")
	flags.bindPlan(cmd)
	flags.bindAdopt(cmd)
	flags.bindExecution(cmd)
	flags.bindNoRollback(cmd)
	sources.bindForRelease(cmd)
	sources.bindRegenerate(cmd)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}
