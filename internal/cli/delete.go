package cli

import (
	"errors"
	"reflect"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/plan"
)

// unrecorded names the backup of a removal that has no release.
const unrecorded = "unrecorded"

func (a *app) deleteCommand() *cobra.Command {
	var flags runFlags
	var crds, ignoreNotFound bool
	var sources sourceFlags
	var locations []string
	cmd := &cobra.Command{
		Use:   "delete RELEASE",
		Short: "Remove a release",
		Long: `Remove a release: its instances first, while their controller still runs. CRDs
stay unless --crds is given.

If instances that others created would be deleted, stranded or left unreadable,
the run is refused until --instances says what becomes of them, after a backup:
  delete   delete them, and let the controller clean up
  keep     leave them and their CRDs, readable without the controller
  orphan   delete them with no clean-up, and leave what they made running

If a volume would be deleted along with its owner, the run is refused until
--keep-volumes keeps it, or --allow volume-data lets it go.

With --source, it removes in the same way the objects of that source, which
kubectl installed and which have no record. RELEASE is then only a chart's name
for its release, and may be left out.`,
		Example: `  dunnage delete shop -n shop
  dunnage delete shop -n shop --crds --dry-run
  dunnage delete shop -n shop --crds --instances delete --yes
  dunnage delete --source config/default --crds --ignore-not-found --yes`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(locations) > 0 && len(args) == 0 {
				return nil
			}
			return arguments(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if crds && flags.skip.value != "" {
				return usagef("--crds and --skip crds contradict each other")
			}
			if len(locations) == 0 && !reflect.ValueOf(sources.options).IsZero() {
				return usagef("the flags of a source need --source")
			}
			a.stdinTaken = sources.readStdin(locations)
			r, err := a.newRun(&flags, append(args, unrecorded)[0], "Delete", "Deleting")
			if err != nil {
				return err
			}
			options := dunnage.DeleteOptions{Options: r.options, CRDs: crds}
			if r.unrecorded = len(locations) > 0; r.unrecorded {
				// A Helm release of that name is refused for its objects, not for its values.
				sources.options.Release, sources.options.Chart.ResetValues = append(args, "")[0], true
				if options.Bundle, err = a.loadUnrecorded(cmd.Context(), &sources, locations); err != nil {
					return err
				}
			}
			a.progress.Begin("Planning", 0)
			result, err := r.client.Delete(cmd.Context(), r.release, options)
			switch missing := errors.Is(err, dunnage.ErrNotFound); {
			case missing && ignoreNotFound:
				result, err = &plan.Result{Outcome: plan.Unchanged}, nil
			case missing && r.unrecorded:
				err = errors.New("nothing of this source is there to delete; --ignore-not-found accepts that")
			}
			return r.finish(cmd.Context(), result, err)
		},
	}
	cmd.Flags().BoolVar(&crds, "crds", false, "also remove the CRDs that no other release claims")
	cmd.Flags().BoolVar(&ignoreNotFound, "ignore-not-found", false, "succeed if the release does not exist")
	cmd.Flags().StringArrayVar(&locations, "source", nil, "remove what this `source` holds, in place of a release; repeatable")
	sources.bind(cmd)
	flags.bindPlan(cmd)
	flags.bindWalk(cmd)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}
