package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

func (a *app) backupRestoreCommand() *cobra.Command {
	var options dunnage.RestoreOptions
	var flags dataFlags
	cmd := &cobra.Command{
		Use:   "restore BACKUP",
		Short: "Bring back the objects of a backup",
		Long: `Bring back the objects of a backup, each in its own namespace, with its spec, status,
labels, annotations, finalizers and owner references. Objects that exist are left as
they are. Where today's CRD would prune or refuse an object, nothing is written.
BACKUP is a name, namespace/name or a file.`,
		Example: `  dunnage backup restore shop-20260301-091500-k3v7q -n shop
  dunnage backup restore ./shop.jsonl.gz --with-crds --overwrite`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			b, err := a.openBackup(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return a.restore(cmd.Context(), b, options, &flags)
		},
	}
	cmd.Flags().BoolVar(&options.WithCRDs, "with-crds", false,
		"create a missing CRD as it was, and widen one that would prune or refuse the objects")
	cmd.Flags().BoolVar(&options.Overwrite, "overwrite", false, "replace the objects that exist, after a backup of them")
	flags.bind(a, cmd, code.RestorePrunes, code.RestoreInvalid, code.VolumeData)
	return cmd
}

func (a *app) restore(ctx context.Context, b *dunnage.Backup, options dunnage.RestoreOptions, flags *dataFlags) error {
	client, err := a.conn.client()
	if err != nil {
		return err
	}
	preview := func(p *plan.RestorePlan) report.RestorePlan {
		return report.RestorePlan{Cluster: a.conn.cluster, Backup: b.Info(), Plan: p}
	}
	prompt := dataPrompt{app: a, question: "Restore " + b.Info().Name + "?", title: "Restoring", yes: flags.yes}
	options.DataOptions = flags.options(a)
	options.Confirm = func(ctx context.Context, p *plan.RestorePlan) error { return prompt.confirm(ctx, preview(p)) }

	a.progress.Begin("Checking", 0)
	result, err := client.Restore(ctx, a.conn.namespace, b, options)
	if result.Plan == nil {
		return err
	}
	d := report.Restore{RestorePlan: preview(result.Plan), Result: result.Restored}
	if !prompt.confirmed {
		return a.conclude(&d, &d.Error, exitRefused, nil, prompt.endUnconfirmed(ctx, d.RestorePlan, result.Plan.Findings, err))
	}
	if err != nil {
		err = errors.New(a.explain(ctx, err) + "\n" + runAgain)
	}
	return a.conclude(&d, &d.Error, exitStopped, result.Restored.Findings, err)
}
