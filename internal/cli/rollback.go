package cli

import (
	"strconv"

	"github.com/spf13/cobra"
)

func (a *app) rollbackCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "rollback RELEASE [REVISION]",
		Short: "Return a release to an earlier revision",
		Long: `Apply the stored objects of an earlier revision, CRDs included, with the same
checks as apply. Without REVISION, roll back to the last revision that succeeded
and whose objects differ from the latest one's. A run that fails is rolled back
automatically, so this command then returns to the version before that.`,
		Example: `  dunnage rollback shop -n shop
  dunnage rollback shop 3 -n shop --yes`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			revision := 0
			if len(args) > 1 {
				var err error
				if revision, err = strconv.Atoi(args[1]); err != nil || revision < 1 {
					return usagef("%q is not a revision: give a number that 'dunnage history' lists", args[1])
				}
			}
			r, err := a.newRun(&flags, args[0], "Roll back", "Rolling back")
			if err != nil {
				return err
			}
			a.progress.Begin("Planning", 0)
			result, err := r.client.Rollback(cmd.Context(), r.release, revision, r.options)
			return r.finish(cmd.Context(), result, err)
		},
	}
	flags.bindPlan(cmd)
	flags.bindAdopt(cmd)
	flags.bindExecution(cmd)
	flags.bindNoRollback(cmd)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}
