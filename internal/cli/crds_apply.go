package cli

import (
	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/object/meta"
)

func (a *app) crdsApplyCommand() *cobra.Command {
	flags := runFlags{wait: true, allow: permits{objectOptional: true}}
	var sources sourceFlags
	var phase choice
	cmd := &cobra.Command{
		Use:   "apply SOURCE...",
		Short: "Change CRDs safely, without taking them over from their installer",
		Long: `Change the CRDs in the cluster to the form that they have in the sources: compare
them, check the stored objects, widen, migrate and narrow. No release is created,
and the tool that installed the CRDs still manages them. The lock and any backup
are stored in the namespace of -n.

Where the controller changes too, run --phase widen before its upgrade, and
--phase narrow after it. In between, the API server refuses new values in the
fields that are about to go.

` + sourceHelp,
		Example: `  dunnage crds apply ./crds
  dunnage crds apply ./chart -f values.yaml --release shop -n shop --phase widen --yes`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			a.stdinTaken = sources.readStdin(args)
			r, err := a.newRun(&flags, "", "Change the CRDs", "Applying")
			if err != nil {
				return err
			}
			b, err := a.loadUnrecorded(ctx, &sources, args)
			if err != nil {
				return err
			}
			a.progress.Begin("Planning", 0)
			options := dunnage.CRDOptions{Options: r.options, Phase: dunnage.Phase(phase.value)}
			result, err := r.client.ApplyCRDs(ctx, r.release.Namespace, b, options)
			return r.finish(ctx, result, err)
		},
	}
	phase.bind(cmd, "phase", "", "do only the half before, or after, the controller's upgrade", "widen", "narrow")
	cmd.Flags().StringVar(&sources.options.Release, "release", meta.UnnamedRelease, "`name` of the Helm release, for a chart")
	flags.allow.bind(cmd, append(permit.CRDLosses(), code.VolumeData)...)
	bindBackupDir(cmd, &flags.backupDir)
	bindShowSecrets(cmd, &flags.showSecrets)
	flags.bindUnfold(cmd)
	flags.bindExecution(cmd)
	sources.bindForRelease(cmd)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}
