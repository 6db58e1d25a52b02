package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

// family makes a command that only holds others.
func family(parent *cobra.Command, members ...*cobra.Command) *cobra.Command {
	parent.AddCommand(members...)
	parent.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usagef("unknown command %q for %q", args[0], cmd.CommandPath())
		}
		return cmd.Help()
	}
	return parent
}

// connect is client for the commands that work on no release.
func (c *connection) connect() (*kube.Cluster, error) {
	if err := c.open(); err != nil {
		return nil, err
	}
	return kube.New(c.config)
}

func bindBackupDir(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "backup-dir", "", "write backups as files to this `folder`, not to the cluster")
}

// dataFlags are the flags of the commands that write the objects of CRDs.
type dataFlags struct {
	allow       permits
	backupDir   string
	timeout     timeout
	yes, dryRun bool
}

func (f *dataFlags) bind(a *app, cmd *cobra.Command, allowable ...plan.Code) {
	f.allow.bind(cmd, allowable...)
	bindDryRun(cmd, &f.dryRun)
	f.timeout = timeout(5 * time.Minute)
	cmd.Flags().Var(&f.timeout, "timeout", "longest wait for another run that holds a CRD")
	bindBackupDir(cmd, &f.backupDir)
	bindYes(cmd, &f.yes)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
}

func (f *dataFlags) target(a *app) backup.Target {
	return backup.Target{Namespace: a.conn.namespace, Dir: f.backupDir}
}

func (f *dataFlags) lock(a *app) lock.Options {
	return lock.Options{Timeout: time.Duration(f.timeout), OnWait: a.progress.Say}
}

// settle shows a plan, and finds out whether it is to be carried out.
func (a *app) settle(ctx context.Context, d report.Document, findings plan.Findings, writes bool, question string, flags *dataFlags) (bool, error) {
	if findings.Refused() {
		return false, errors.Join(a.preview(d, false), exit(exitRefused, nil, refusal(findings)+"\nNothing was changed."))
	}
	if !writes || flags.dryRun {
		return false, a.preview(d, false)
	}
	if err := a.confirm(ctx, d, question, flags.yes); err != nil {
		return false, errors.New(a.explain(ctx, err))
	}
	a.startWriting()
	return true, nil
}

// conclude prints the result of a command that has shown its plan. If err is
// set, it goes into the result's field message, and ends the command with code.
func (a *app) conclude(d report.Document, message *string, code int, findings plan.Findings, err error) error {
	if err != nil {
		*message = err.Error()
	}
	a.progress.End()
	var printErr error
	if !a.json() && report.Text(d, report.Style{}) != "" {
		printErr = a.write("\n")
	}
	if printErr = errors.Join(printErr, a.print(d)); err != nil {
		return exit(code, findings, *message)
	}
	if printErr != nil {
		return exit(exitDone, nil, "the work is done, but its report could not be written: "+printErr.Error())
	}
	return nil
}
