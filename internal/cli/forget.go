package cli

import (
	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
)

func (a *app) forgetCommand() *cobra.Command {
	flags := runFlags{wait: true}
	var to choice
	cmd := &cobra.Command{
		Use:   "forget RELEASE",
		Short: "Drop a release's record, and leave everything running",
		Long: `Delete a release's record, remove its labels and its marks on CRDs, and leave
everything running. If the release came from a chart, its objects are handed to
Helm, so that 'helm upgrade --install' under the same name takes them over.
Otherwise they are handed to kubectl.`,
		Example: `  dunnage forget shop -n shop
  dunnage forget shop -n shop --to kubectl --yes`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			r, err := a.newRun(&flags, args[0], "Forget", "Forgetting")
			if err != nil {
				return err
			}
			a.progress.Begin("Planning", 0)
			options := dunnage.ForgetOptions{Options: r.options, To: dunnage.Installer(to.value)}
			result, err := r.client.Forget(ctx, r.release, options)
			return r.finish(ctx, result, err)
		},
	}
	to.bind(cmd, "to", "", "the installer that takes the objects (default: helm for a chart, else kubectl)", "helm", "kubectl")
	flags.bindUnfold(cmd)
	flags.bindExecution(cmd)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}
