package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

func (a *app) crdsMigrateCommand() *cobra.Command {
	var flags dataFlags
	var all bool
	cmd := &cobra.Command{
		Use:   "migrate [CRD...]",
		Short: "Rewrite stored objects, so that old versions can be removed",
		Long: `Rewrite every object of a CRD in its storage version, then take the other versions out
of status.storedVersions. Each rewrite is tried in a dry run first, and a backup goes
to the namespace of -n. A run that was stopped goes on where it was.`,
		Example: `  dunnage crds migrate widgets.example.com --dry-run
  dunnage crds migrate widgets.example.com gadgets.example.com -n shop --yes
  dunnage crds migrate --all`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case all && len(args) > 0:
				return usagef("give either --all or the names of CRDs")
			case !all && len(args) == 0:
				return usagef("CRD is missing: name the CRDs to migrate, or pass --all")
			}
			return a.migrate(cmd.Context(), args, &flags)
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "migrate every CRD whose status.storedVersions lists an old version")
	flags.bind(a, cmd, code.RewriteLoses)
	return cmd
}

// unmigratedCRDs names the CRDs whose objects may be stored in an old version, but for those that are being deleted.
func (a *app) unmigratedCRDs(ctx context.Context) (names []string, _ error) {
	cluster, err := a.conn.connect()
	if err != nil {
		return nil, err
	}
	err = cluster.EachCRD(ctx, func(crd *meta.CRD) error {
		if len(meta.OutdatedVersions(crd)) > 0 && crd.DeletionTimestamp == nil {
			names = append(names, crd.Name)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list CRDs: %w", err)
	}
	return names, nil
}

// migrate migrates the named CRDs or, if there are none, all that need it.
func (a *app) migrate(ctx context.Context, crds []string, flags *dataFlags) error {
	client, err := a.conn.client()
	if err != nil {
		return err
	}
	preview := func(p *plan.MigrationPlan) report.MigrationPlan {
		return report.MigrationPlan{Cluster: a.conn.cluster, CRDs: append([]plan.MigratedCRD{}, p.CRDs...), Findings: p.Findings}
	}
	prompt := dataPrompt{app: a, question: "Migrate?", title: "Migrating", yes: flags.yes}
	options := dunnage.MigrateOptions{DataOptions: flags.options(a)}
	options.Confirm = func(ctx context.Context, p *plan.MigrationPlan) error { return prompt.confirm(ctx, preview(p)) }

	a.progress.Begin("Checking", 0)
	if len(crds) == 0 {
		crds, err = a.unmigratedCRDs(ctx)
		if err != nil {
			return err
		}
	}
	result, err := client.MigrateCRDs(ctx, a.conn.namespace, crds, options)
	if result.Plan == nil {
		return err
	}
	d := report.Migration{MigrationPlan: preview(result.Plan)}
	if !prompt.confirmed {
		return a.conclude(&d, &d.Error, exitRefused, nil, prompt.endUnconfirmed(ctx, d.MigrationPlan, d.Findings, err))
	}
	d.CRDs, d.Findings = result.CRDs, slices.Concat(d.Findings, result.Findings)
	if err == nil {
		return a.conclude(&d, &d.Error, exitDone, nil, nil)
	}
	cause := a.explain(ctx, err)
	if len(result.Findings) > 0 {
		cause = result.Findings[0].Ref.Name + " is not migrated; its storedVersions is as it was"
	}
	if result.Outcome == plan.Refused {
		return a.conclude(&d, &d.Error, exitRefused, result.Findings, errors.New(cause+"\nNothing was changed."))
	}
	return a.conclude(&d, &d.Error, exitStopped, result.Findings, errors.New(cause+"\n"+runAgain))
}
