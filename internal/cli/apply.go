package cli

import "github.com/spf13/cobra"

func (a *app) applyCommand() *cobra.Command {
	var flags runFlags
	var sources sourceFlags
	cmd := &cobra.Command{
		Use:   "apply RELEASE SOURCE...",
		Short: "Install, upgrade, downgrade or repair a release",
		Long: `Install, upgrade, downgrade or repair a release. Apply shows its plan and asks
before it writes. A run that fails goes back, and one that was killed is
finished by the next.

` + sourceHelp,
		Example: `  dunnage apply shop ./deploy -n shop
  dunnage apply shop crds.yaml operator.yaml -n shop --yes
  dunnage apply shop ./deploy -n shop --allow field-in-use=widgets.example.com`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			a.stdinTaken = sources.readStdin(args[1:])
			r, err := a.newRun(&flags, args[0], "Apply", "Applying")
			if err != nil {
				return err
			}
			b, err := a.loadFor(ctx, r.client, r.release, &sources, args[1:])
			if err != nil {
				return err
			}
			r.notes = b.Notes
			a.progress.Begin("Planning", 0)
			result, err := r.client.Apply(ctx, r.release, b, r.options)
			return r.finish(ctx, result, err)
		},
	}
	flags.bindPlan(cmd)
	flags.bindAdopt(cmd)
	flags.bindWalk(cmd)
	flags.bindNoRollback(cmd)
	sources.bindForRelease(cmd)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}
