package cli

import (
	"errors"
	"reflect"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/plan"
)

// unrecorded takes the place of the release's name in the backup of "delete --source".
const unrecorded = "unrecorded"

func (a *app) deleteCommand() *cobra.Command {
	var flags runFlags
	var crds, ignoreNotFound bool
	var sources sourceFlags
	var locations []string
	cmd := &cobra.Command{
		Use:   "delete RELEASE",
		Short: "Remove a release",
		Long: `Remove a release. Its custom resources are deleted first, while their controller
still runs. CRDs stay unless --crds is given.

Custom resources that the release does not manage may depend on it: they would be
deleted with their CRD, or be stuck or unreadable without the controller. The run
is then refused until --instances says what to do with them, after a backup:
  delete   delete them, and let the controller clean up
  keep     leave them and their CRDs, readable without the controller
  orphan   delete them without their finalizers, and keep what they created

If a PVC or a volume would be deleted along with its owner, the run is refused
until --keep-volumes keeps it, or --allow volume-data accepts the loss.

With --source, remove the objects of that source in the same way. This is for
what kubectl installed, which has no release. RELEASE is then only the release
name that a chart is rendered with, and may be left out.`,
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
			name := unrecorded
			if len(args) > 0 {
				name = args[0]
			}
			r, err := a.newRun(&flags, name, "Delete", "Deleting")
			if err != nil {
				return err
			}
			options := dunnage.DeleteOptions{Options: r.options, CRDs: crds}
			r.unrecorded = len(locations) > 0
			if r.unrecorded {
				// If a Helm release has this name, the run should be refused because Helm manages the objects, and not
				// earlier because the values of that release would be dropped.
				sources.options.Chart.ResetValues = true
				if len(args) > 0 {
					sources.options.Release = name
				}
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
	cmd.Flags().BoolVar(&crds, "crds", false, "also remove the CRDs that no other release ships")
	cmd.Flags().BoolVar(&ignoreNotFound, "ignore-not-found", false, "succeed if the release does not exist")
	cmd.Flags().StringArrayVar(&locations, "source", nil, "remove the objects of this `source`, in place of a release; repeatable")
	sources.bind(cmd)
	flags.bindPlan(cmd)
	flags.bindExecution(cmd)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}
