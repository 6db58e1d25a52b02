package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/lock"
	"dunnage.dev/dunnage/plan"
)

func (a *app) crdsMigrateCommand() *cobra.Command {
	var flags dataFlags
	cmd := &cobra.Command{
		Use:   "migrate CRD...",
		Short: "Rewrite stored objects, so that old versions can be removed",
		Long: `Rewrite every object of a CRD in its storage version, then take the other versions out
of status.storedVersions. Each rewrite is tried in a dry run first, and a backup goes
to the namespace of -n. A run that was stopped goes on where it was.`,
		Example: `  dunnage crds migrate widgets.example.com --dry-run
  dunnage crds migrate widgets.example.com gadgets.example.com -n shop --yes`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := a.conn.connect()
			if err != nil {
				return err
			}
			m := &migration{app: a, cluster: c, flags: &flags}
			return m.run(cmd.Context(), args)
		},
	}
	flags.bind(a, cmd, code.RewriteLoses)
	return cmd
}

// migration is one crds migrate, from its flags to its report.
type migration struct {
	*app
	cluster *kube.Cluster
	flags   *dataFlags
	report  report.Migration
}

func (m *migration) run(ctx context.Context, names []string) error {
	d := &m.report
	d.Cluster = m.conn.cluster
	m.progress.Begin("Checking", 0)
	kinds, err := backup.ForCRDs(ctx, m.cluster, names)
	if err != nil {
		return err
	}
	for _, k := range kinds {
		if err := m.check(ctx, k.CRD); err != nil {
			return err
		}
	}
	writes := slices.ContainsFunc(d.CRDs, func(crd report.MigratedCRD) bool { return len(crd.From) > 0 })
	if proceed, err := m.settle(ctx, d.MigrationPlan, d.Findings, writes, "Migrate?", m.flags); !proceed {
		return m.conclude(d, &d.Error, exitRefused, nil, err)
	}
	m.progress.Begin("Migrating", 0)
	for i := range d.CRDs {
		if err := m.migrate(ctx, &d.CRDs[i]); err != nil {
			return m.fail(ctx, err)
		}
	}
	return m.conclude(d, &d.Error, exitDone, nil, nil)
}

func (m *migration) acceptsLoss(name string) bool {
	return permit.Covers(m.flags.allow.given, code.RewriteLoses, meta.CRDRef(name))
}

func (m *migration) check(ctx context.Context, name string) error {
	crd, err := m.cluster.CRD(ctx, name)
	if err != nil {
		return fmt.Errorf("read CRD %s: %w", name, err)
	}
	entry := report.MigratedCRD{Name: name, Storage: meta.StorageVersion(crd), From: meta.OutdatedVersions(crd)}
	if len(entry.From) > 0 {
		var findings plan.Findings
		if entry.Objects, findings, err = migrate.Check(ctx, m.cluster, crd); err != nil {
			return err
		}
		if m.acceptsLoss(name) {
			migrate.AcceptLoss(findings)
		}
		m.report.Findings = append(m.report.Findings, findings...)
	}
	m.report.CRDs = append(m.report.CRDs, entry)
	return nil
}

func (m *migration) migrate(ctx context.Context, entry *report.MigratedCRD) error {
	if len(entry.From) == 0 {
		return nil
	}
	defer m.progress.Finish(entry.Name, "")
	target := m.flags.target(m.app)
	options := migrate.Options{
		AcceptLoss: m.acceptsLoss(entry.Name),
		BeforeRewrite: func(ctx context.Context) error {
			m.progress.Update(entry.Name, "backing up "+entry.Name, "")
			info, err := backup.Create(ctx, m.cluster, target, backup.Request{
				Aim: entry.Storage, Reason: "before migrating from " + strings.Join(entry.From, ", "), Kinds: []backup.Kind{{CRD: entry.Name, All: true}},
			})
			if err == nil {
				entry.Backup = &info
			}
			return err
		},
		OnProgress: func(done, total int) {
			m.progress.Update(entry.Name, "rewriting "+entry.Name, fmt.Sprintf("%d of %d objects", done, total))
		},
	}
	if err := backup.EnsureNamespace(ctx, m.cluster, target.Namespace); err != nil {
		return err
	}
	return lock.WithCRD(ctx, m.cluster, target.Namespace, entry.Name, m.flags.lock(m.app), func(ctx context.Context) error {
		result, err := migrate.Run(ctx, m.cluster, entry.Name, options)
		entry.Objects, entry.Storage, entry.Migrated = result.Objects, result.Storage, err == nil
		return err
	})
}

// fail ends a migration that had been confirmed. No object is rewritten before its backup.
func (m *migration) fail(ctx context.Context, err error) error {
	d := &m.report
	cause := m.explain(ctx, err)
	var findings plan.Findings
	if failure := (*migrate.Error)(nil); ctx.Err() == nil && errors.As(err, &failure) {
		cause, findings = failure.CRD+" is not migrated; its storedVersions is as it was", failure.Findings
		d.Findings = append(d.Findings, findings...)
	}
	if !slices.ContainsFunc(d.CRDs, func(crd report.MigratedCRD) bool { return crd.Migrated || crd.Backup != nil }) {
		return m.conclude(d, &d.Error, exitRefused, findings, exit(exitRefused, nil, cause+"\nNothing was changed."))
	}
	return m.conclude(d, &d.Error, exitStopped, findings, exit(exitStopped, nil, cause+"\n"+runAgain))
}
