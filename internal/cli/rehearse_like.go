package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/command/rehearse"
	"dunnage.dev/dunnage/internal/command/rehearse/verdict"
)

// likeFlags are the flags with which rehearse reads or writes something outside its sandbox.
type likeFlags struct {
	likeCluster bool
	junit       string
}

func (f *likeFlags) bind(cmd *cobra.Command, conn *connection) {
	cmd.Flags().BoolVar(&f.likeCluster, "like-cluster", false,
		"upgrade a copy of the release that --release names in your cluster, which is only read")
	f.bindJUnit(cmd)
	// AddFlagSet skips the flags that the command has already, so rehearse keeps its own -n.
	var other cobra.Command
	conn.bind(&other)
	cmd.Flags().AddFlagSet(other.Flags())
}

func (f *likeFlags) bindJUnit(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.junit, "junit", "", "also write the report to this `file`, as JUnit XML")
}

// check refuses flags that do not go together. It also empties the JUnit file, so that an earlier report is not taken
// for this run's if this run is killed.
func (f *likeFlags) check(cmd *cobra.Command, conn *connection, options rehearse.Options) error {
	var err error
	switch {
	case !f.likeCluster:
		err = noConnection(cmd, "--like-cluster")
	case options.From != nil:
		err = usagef("--like-cluster upgrades from what the cluster has, so it takes no --from")
	case !cmd.Flags().Changed("release"):
		err = usagef("--like-cluster needs --release NAME")
	case cmd.Flags().Changed("namespace"):
		conn.overrides.Context.Namespace = options.Release.Namespace
	}
	if err != nil || !cmd.Flags().Changed("junit") {
		return err
	}
	if err := os.WriteFile(f.junit, nil, 0o644); err != nil {
		return fmt.Errorf("--junit: %w", err)
	}
	return nil
}

func (a *app) runRehearsal(cmd *cobra.Command, f likeFlags, options rehearse.Options) (*verdict.Report, error) {
	if !f.likeCluster {
		return rehearse.Run(cmd.Context(), options)
	}
	if err := a.conn.open(); err != nil {
		return verdict.NewReport(options.Release), err
	}
	options.Release.Namespace = a.conn.namespace
	result, err := rehearse.RunLike(cmd.Context(), a.conn.config, options)
	if errors.Is(err, dunnage.ErrNotFound) {
		err = a.conn.missing(options.Release, err)
	}
	return result, err
}

func (f *likeFlags) writeJUnit(d report.Rehearsal) error {
	if f.junit == "" {
		return nil
	}
	file, err := os.Create(f.junit)
	if err == nil {
		err = errors.Join(report.JUnit(file, d), file.Close())
	}
	if err != nil {
		return fmt.Errorf("--junit: %w", err)
	}
	return nil
}
