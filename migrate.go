package dunnage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/crd/change"
	"dunnage.dev/dunnage/internal/crd/migrate"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// MigrateOptions are the settings of [Client.MigrateCRDs]. The zero value is safe.
type MigrateOptions struct {
	DataOptions
	// Confirm, if set, is shown a plan that has changes and no errors before
	// anything is written. The migration goes ahead only if it returns nil.
	Confirm func(context.Context, *plan.MigrationPlan) error
}

// MigrateCRDs rewrites every custom resource of the named CRDs in its storage version, and then takes the other versions
// out of status.storedVersions, so that they can be removed. It tries each rewrite in a dry run first, and backs each CRD up.
// The namespace takes only the locks and the backups.
//
// The result is never nil. If its outcome is Stopped, migrate again: that goes on where this run was.
func (c *Client) MigrateCRDs(ctx context.Context, namespace string, crds []string, opts MigrateOptions) (*plan.MigrationResult, error) {
	result := &plan.MigrationResult{Outcome: plan.Refused}
	if err := opts.check(namespace, opts.Confirm != nil); err != nil {
		return result, err
	}
	planned, err := c.planMigration(ctx, crds, opts)
	if err != nil {
		return result, err
	}
	result.Plan, result.CRDs = planned, slices.Clone(planned.CRDs)
	if outcome, err := opts.outcomeOfPlan(planned.Findings, planned.HasChanges()); outcome != "" {
		result.Outcome = outcome
		return result, err
	}
	if opts.Confirm != nil {
		if err := opts.Confirm(ctx, planned); err != nil {
			return result, err
		}
	}
	for i := range result.CRDs {
		crd := &result.CRDs[i]
		err := c.migrateCRD(ctx, namespace, crd, opts)
		// No custom resource is rewritten before its backup, so a run that has made none has changed nothing.
		if crd.Migrated || crd.Backup != nil {
			result.Outcome = plan.Stopped
		}
		if failure, ok := errors.AsType[*migrate.Error](err); ok && ctx.Err() == nil {
			result.Findings = failure.Findings
		}
		if err != nil {
			return result, err
		}
	}
	result.Outcome = plan.Done
	return result, nil
}

func (o MigrateOptions) acceptsLoss(crd string) bool {
	return permit.Covers(o.Allow, code.RewriteLoses, meta.CRDRef(crd))
}

func (c *Client) planMigration(ctx context.Context, names []string, opts MigrateOptions) (*plan.MigrationPlan, error) {
	kinds, err := backup.ForCRDs(ctx, c.cluster, names)
	if err != nil {
		return nil, err
	}
	planned := &plan.MigrationPlan{}
	for _, kind := range kinds {
		live, err := c.cluster.CRD(ctx, kind.CRD)
		if err != nil {
			return nil, fmt.Errorf("read CRD %s: %w", kind.CRD, err)
		}
		crd := plan.MigratedCRD{Name: live.Name, Storage: meta.StorageVersion(live), From: meta.OutdatedVersions(live)}
		if len(crd.From) > 0 {
			var findings plan.Findings
			crd.Objects, findings, err = migrate.Check(ctx, c.cluster, live)
			if err != nil {
				return nil, err
			}
			if opts.acceptsLoss(crd.Name) {
				migrate.AcceptLoss(findings)
			}
			planned.Findings = append(planned.Findings, findings...)
		}
		planned.CRDs = append(planned.CRDs, crd)
	}
	return planned, nil
}

// migrateCRD migrates one CRD under its lock, and notes in crd how far it got.
func (c *Client) migrateCRD(ctx context.Context, namespace string, crd *plan.MigratedCRD, opts MigrateOptions) error {
	if len(crd.From) == 0 {
		return nil
	}
	options := migrate.Options{
		AcceptLoss: opts.acceptsLoss(crd.Name),
		BeforeRewrite: func(ctx context.Context) error {
			opts.report(plan.Progress{Activity: plan.BackingUp, CRD: crd.Name})
			info, err := backup.Create(ctx, c.cluster, opts.backupTarget(namespace), backup.Request{
				ChangeID: crd.Storage,
				Reason:   "before migrating from " + strings.Join(crd.From, ", "),
				Kinds:    []backup.Kind{{CRD: crd.Name, All: true}},
			})
			if err == nil {
				crd.Backup = &info
			}
			return err
		},
		OnProgress: func(done, total int) {
			opts.report(plan.Progress{Activity: plan.Rewriting, CRD: crd.Name, Done: done, Total: total})
		},
	}
	editor := change.Editor{Cluster: c.cluster, Name: crd.Name, LockOptions: opts.lockOptions()}
	err := editor.WithLock(ctx, namespace, func(ctx context.Context, editor change.Editor) error {
		migrated, err := migrate.Perform(ctx, editor, migrate.Task{Rewrite: true}, options)
		crd.Objects, crd.Storage, crd.Migrated = migrated.Objects, migrated.Storage, err == nil
		return err
	})
	if err == nil {
		opts.report(plan.Progress{Activity: plan.Rewritten, CRD: crd.Name, Done: crd.Objects, Total: crd.Objects})
	}
	return err
}
