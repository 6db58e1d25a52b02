package cli

import (
	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/cli/report"
)

func (a *app) apisCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apis [RELEASE]",
		Short: "List a release's kinds, and what provides them",
		Long: `List the kinds that a release provides, controls or has custom resources of, with
the versions and the number of objects of each. This includes kinds that its
controllers register at run time. Without RELEASE, list the whole cluster's.`,
		Example: `  dunnage apis shop -n shop
  dunnage apis -o json`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := a.conn.client()
			if err != nil {
				return err
			}
			d := report.APIs{Cluster: a.conn.cluster}
			if len(args) == 0 {
				d.APIs, err = client.ClusterAPIs(cmd.Context())
			} else {
				d.Release = a.conn.release(args[0])
				d.APIs, err = client.APIs(cmd.Context(), d.Release)
			}
			if err != nil {
				return a.conn.missing(d.Release, err)
			}
			if len(d.APIs) == 0 && !a.json() {
				a.progress.Say("There are only built-in kinds.")
			}
			return a.print(d)
		},
	}
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}
