package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/plan"
)

func (a *app) deleteCommand() *cobra.Command {
	var flags runFlags
	var crds, ignoreNotFound bool
	cmd := &cobra.Command{
		Use:   "delete RELEASE",
		Short: "Remove a release",
		Long: `Remove a release: its instances first, while their controller still runs. CRDs
stay unless --crds is given.

If instances that others created would be deleted, stranded or left unreadable,
the run is refused until --instances says what becomes of them, after a backup:
  delete   delete them, and let the controller clean up
  keep     leave them and their CRDs, readable without the controller
  orphan   delete them with no clean-up, and leave what they made running`,
		Example: `  dunnage delete shop -n shop
  dunnage delete shop -n shop --crds --instances delete --yes`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if crds && flags.skip.value != "" {
				return usagef("--crds and --skip crds contradict each other")
			}
			r, err := a.newRun(&flags, args[0], "Delete", "Deleting")
			if err != nil {
				return err
			}
			a.progress.Begin("Planning", 0)
			result, err := r.client.Delete(cmd.Context(), r.release, dunnage.DeleteOptions{Options: r.options, CRDs: crds})
			if ignoreNotFound && errors.Is(err, dunnage.ErrNotFound) {
				result, err = &plan.Result{Outcome: plan.Unchanged}, nil
			}
			return r.finish(cmd.Context(), result, err)
		},
	}
	cmd.Flags().BoolVar(&crds, "crds", false, "also remove the CRDs that no other release claims")
	cmd.Flags().BoolVar(&ignoreNotFound, "ignore-not-found", false, "succeed if the release does not exist")
	flags.bindPlan(cmd)
	flags.bindWalk(cmd)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}
