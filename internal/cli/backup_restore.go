package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/finding/code"
)

func (a *app) backupRestoreCommand() *cobra.Command {
	var options backup.Options
	var flags dataFlags
	cmd := &cobra.Command{
		Use:   "restore BACKUP",
		Short: "Bring back the objects of a backup",
		Long: `Bring back the objects of a backup, each in its own namespace, with its spec, status,
labels, annotations, finalizers and owners. Objects that exist are left as they are.
Where today's CRD would prune or refuse an object, nothing is written.
BACKUP is a name, namespace/name or a file.`,
		Example: `  dunnage backup restore shop-20260301-091500-k3v7q -n shop
  dunnage backup restore ./shop.jsonl.gz --with-crds --overwrite`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			options.Allow = flags.allow.given
			b, err := a.openBackup(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.restore(cmd.Context(), b, options, &flags)
		},
	}
	cmd.Flags().BoolVar(&options.WithCRDs, "with-crds", false, "create a missing CRD as it was, and widen one that would prune or refuse the objects")
	cmd.Flags().BoolVar(&options.Overwrite, "overwrite", false, "replace the objects that exist, after a backup of them")
	flags.bind(a, cmd, code.RestorePrunes, code.RestoreInvalid, code.VolumeData)
	return cmd
}

func (a *app) restore(ctx context.Context, b *backup.Backup, options backup.Options, flags *dataFlags) error {
	c, err := a.conn.connect()
	if err != nil {
		return err
	}
	a.progress.Begin("Checking", 0)
	p, err := backup.Check(ctx, c, b, options)
	if err != nil {
		return err
	}
	d := report.Restore{RestorePlan: report.RestorePlan{Cluster: a.conn.cluster, Backup: b.Info, Plan: p}}
	proceed, err := a.settle(ctx, d.RestorePlan, p.Findings, p.Writes(), "Restore "+b.Name+"?", flags)
	if !proceed {
		return a.conclude(&d, &d.Error, exitRefused, nil, err)
	}
	a.progress.Begin("Restoring", 0)
	result, err := backup.Restore(ctx, p, backup.RestoreOptions{
		Target: flags.target(a), Lock: flags.lock(a),
		OnProgress: func(done, total int) {
			a.progress.Update("objects", "restoring", fmt.Sprintf("%d of %d objects", done, total))
		},
	})
	d.Result = &result
	if err != nil {
		err = errors.New(a.explain(ctx, err) + "\n" + runAgain)
	}
	return a.conclude(&d, &d.Error, exitStopped, result.Findings, err)
}
