package cli

import "github.com/spf13/cobra"

func (a *app) crdsCommand() *cobra.Command {
	return family(&cobra.Command{
		Use:     "crds",
		Short:   "Work on CRDs, whoever installed them",
		Example: "  dunnage crds migrate widgets.example.com",
	}, a.crdsApplyCommand(), a.crdsMigrateCommand())
}
