package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/plan"
)

// family makes a command that only groups other commands.
func family(parent *cobra.Command, members ...*cobra.Command) *cobra.Command {
	parent.AddCommand(members...)
	parent.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return usagef("unknown command %q for %q%s", args[0], cmd.CommandPath(), adviceOnCommand(cmd, args[0]))
		}
		return cmd.Help()
	}
	return parent
}

// connect returns the cluster itself, for what the library has no method for.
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
	cmd.Flags().Var(&f.timeout, "timeout", "longest wait for another run that has locked a CRD")
	bindBackupDir(cmd, &f.backupDir)
	bindYes(cmd, &f.yes)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
}

func (f *dataFlags) options(a *app) dunnage.DataOptions {
	return dunnage.DataOptions{
		Timeout: time.Duration(f.timeout), DryRun: f.dryRun, Allow: f.allow.given, BackupDir: f.backupDir, OnProgress: a.showDataProgress,
	}
}

func (a *app) showDataProgress(p plan.Progress) {
	count := fmt.Sprintf("%d of %d objects", p.Done, p.Total)
	switch p.Activity {
	case plan.AwaitingLock:
		a.progress.Say(p.Message)
	case plan.BackingUp:
		a.progress.Update(p.CRD, "backing up "+p.CRD, "")
	case plan.Rewriting:
		a.progress.Update(p.CRD, "rewriting "+p.CRD, count)
	case plan.Rewritten:
		a.progress.Finish(p.CRD, "")
	case plan.Restoring:
		a.progress.Update("objects", "restoring", count)
	}
}

// dataPrompt shows the plan of a restore or a migration exactly once, whether or not the library asks for confirmation.
type dataPrompt struct {
	app      *app
	question string
	// title heads the progress once the plan is confirmed.
	title string
	yes   bool

	shown, confirmed bool
}

func (p *dataPrompt) confirm(ctx context.Context, preview report.Document) error {
	p.shown = true
	if err := p.app.confirm(ctx, preview, p.question, p.yes); err != nil {
		return err
	}
	p.confirmed = true
	p.app.startWriting()
	p.app.progress.Begin(p.title, 0)
	return nil
}

// endUnconfirmed is for a plan that was declined, was refused, has no changes or was a dry run.
// It takes the library's error, and returns the command's.
func (p *dataPrompt) endUnconfirmed(ctx context.Context, preview report.Document, findings plan.Findings, err error) error {
	switch {
	case p.shown:
		return errors.New(p.app.explain(ctx, err))
	case findings.Refused():
		return errors.Join(p.app.preview(preview, false), errors.New(refusal(findings)+"\nNothing was changed."))
	}
	return p.app.preview(preview, false)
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
