package cli

import (
	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/cli/report"
)

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff RELEASE FROM [TO]",
		Short: "Compare two revisions of a release",
		Long: `Compare the values and objects that two revisions have stored. TO is the latest
revision by default. The exit code is 0 whether or not they differ.
To compare a source with the cluster, use plan.`,
		Example: `  dunnage diff shop 3 -n shop
  dunnage diff shop 2 3 -n shop -o json`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			var numbers [2]revisionNumber
			for i, arg := range args[1:] {
				if err := numbers[i].Set(arg); err != nil {
					return usagef("%q is not a revision: %w\nTo compare a source with the cluster, use 'dunnage plan RELEASE SOURCE'.", arg, err)
				}
			}
			release, err := a.openHistory(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			diff, err := release.Diff(cmd.Context(), int(numbers[0]), int(numbers[1]))
			if err != nil {
				return err
			}
			return a.print(report.Diff{Diff: diff})
		},
	}
	bindShowSecrets(cmd, &a.showSecrets)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}
