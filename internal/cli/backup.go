package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/cli/report"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

func (a *app) backupCommand() *cobra.Command {
	return family(&cobra.Command{
		Use:   "backup",
		Short: "Save, list and restore the objects of CRDs",
		Long: `Save, list and restore the objects of CRDs. A run makes a backup by itself before
any loss. It is kept in the cluster, and outlives its release.`,
		Example: `  dunnage backup list -A
  dunnage backup restore shop-20260301-091500-k3v7q -n shop`,
	}, a.backupCreateCommand(), a.backupListCommand(), a.backupExportCommand(), a.backupRestoreCommand(), a.backupDeleteCommand())
}

func (a *app) backupCreateCommand() *cobra.Command {
	var options dunnage.BackupOptions
	var yes bool
	cmd := &cobra.Command{
		Use:   "create [RELEASE]",
		Short: "Back up the objects of a release's CRDs, or of any CRD",
		Long: `Back up CRDs and all their objects, in every namespace. For a release these are its
CRDs, those that its controllers register, and its own custom resources of other CRDs.`,
		Example: `  dunnage backup create shop -n shop
  dunnage backup create --crd widgets.example.com --backup-dir ./backups`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 && len(options.CRDs) == 0:
				return usagef("name a release, or a CRD with --crd")
			case options.Keep < 1:
				return usagef("--keep must be at least 1")
			case options.Dir != "" && cmd.Flags().Changed("keep"):
				return usagef("--keep counts the backups in the cluster; files are never deleted")
			}
			if len(args) > 0 {
				options.Release = args[0]
			}
			return a.createBackup(cmd.Context(), options, yes)
		},
	}
	cmd.Flags().StringSliceVar(&options.CRDs, "crd", nil, "back up the CRD of this `name`, whoever installed it; repeatable")
	cmd.Flags().StringVar(&options.Reason, "reason", "", "`text` for the list of backups")
	cmd.Flags().IntVar(&options.Keep, "keep", backup.DefaultKeep,
		"how many backups of this command stay in the cluster, for this release or these CRDs, beside those with a last copy")
	bindBackupDir(cmd, &options.Dir)
	bindYes(cmd, &yes)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}

func (a *app) createBackup(ctx context.Context, options dunnage.BackupOptions, yes bool) error {
	client, err := a.conn.client()
	if err != nil {
		return err
	}
	options.Confirm = func(ctx context.Context, crds []string) error {
		if options.Dir == "" && !yes {
			intent := report.Intent{Cluster: a.conn.cluster, Title: "Back up to Secrets in namespace " + a.conn.namespace, Lines: crds}
			if err := a.confirm(ctx, intent, fmt.Sprintf("Back up, and keep the last %d?", options.Keep), false); err != nil {
				return err
			}
		}
		a.progress.Begin("Backing up", 0)
		return nil
	}
	info, err := client.CreateBackup(ctx, a.conn.namespace, options)
	if err != nil {
		return a.conn.missing(a.conn.release(options.Release), err)
	}
	return a.print(report.BackedUp{BackupInfo: info})
}

func (a *app) backupListCommand() *cobra.Command {
	var all bool
	var dir string
	cmd := &cobra.Command{
		Use:     "list [RELEASE]",
		Aliases: []string{"ls"},
		Short:   "List backups, oldest first",
		Long: `List backups, oldest first. LAST COPIES counts the objects with content that is
neither in the cluster nor in a later backup, and gives the size of the backup.
Such a backup stays until 'dunnage backup delete' deletes it.`,
		Example: `  dunnage backup list -A
  dunnage backup list shop --backup-dir ./backups -o json`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if all && dir != "" {
				return usagef("--all-namespaces and --backup-dir contradict each other")
			}
			var filter dunnage.BackupFilter
			if len(args) > 0 {
				filter.Release = args[0]
			}
			infos, where, err := a.listBackups(cmd.Context(), dir, all, filter)
			if infos == nil {
				return err
			}
			if len(infos) == 0 && err == nil && !a.json() {
				a.progress.Say("No backups in " + where + ".")
				if !all && dir == "" {
					a.progress.Say("A run that deletes its namespace backs up to " + backup.FallbackNamespace + "; -A lists every namespace.")
				}
			}
			return errors.Join(a.print(report.Backups{Backups: infos}), err)
		},
	}
	bindAllNamespaces(cmd, &all)
	cmd.Flags().StringVar(&dir, "backup-dir", "", "list the backup files of this `folder`, not the cluster's")
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}

// listBackups also says where it has looked.
func (a *app) listBackups(ctx context.Context, dir string, all bool, filter dunnage.BackupFilter) ([]plan.BackupInfo, string, error) {
	if dir != "" {
		infos, err := dunnage.ListBackupFiles(ctx, dir, filter)
		return infos, dir, err
	}
	client, err := a.conn.client()
	if err != nil {
		return nil, "", err
	}
	namespace, where := a.conn.searched(all)
	infos, err := client.ListBackups(ctx, namespace, filter)
	return infos, where, err
}

func (a *app) backupDeleteCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "delete BACKUP...",
		Short:   "Delete backups from the cluster",
		Example: "  dunnage backup delete shop-20260301-091500-k3v7q -n shop",
		Args:    arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			if i := slices.IndexFunc(args, isBackupFile); i >= 0 {
				return usagef("%s is a file, and this command deletes only from the cluster", args[i])
			}
			return a.deleteBackups(cmd.Context(), args, yes)
		},
	}
	bindYes(cmd, &yes)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}

func (a *app) deleteBackups(ctx context.Context, args []string, yes bool) error {
	client, err := a.conn.client()
	if err != nil {
		return err
	}
	locations := make([]string, len(args))
	for i, arg := range args {
		locations[i] = a.conn.backupLocation(arg)
	}
	confirmed := false
	deleted, err := client.DeleteBackups(ctx, locations, dunnage.DeleteBackupsOptions{
		Confirm: func(ctx context.Context, locations []string) error {
			intent := report.Intent{Cluster: a.conn.cluster, Title: "Delete backups", Lines: locations}
			if err := a.confirm(ctx, intent, "Delete "+tally.Of(len(locations), "backup")+" for good?", yes); err != nil {
				return err
			}
			confirmed = true
			a.startWriting()
			return nil
		},
	})
	switch {
	case err == nil:
		return a.print(report.DeletedBackups{Deleted: deleted})
	case confirmed:
		return exit(exitStopped, nil, a.explain(ctx, err)+"\n'dunnage backup list' shows which are left.")
	}
	return a.conn.missingBackup(err)
}

// isBackupFile tells a path from "name" and "namespace/name".
func isBackupFile(arg string) bool {
	_, err := os.Stat(arg)
	return err == nil || backup.IsFileName(arg) || filepath.IsAbs(arg) || strings.HasPrefix(arg, ".") || strings.Count(arg, "/") > 1
}

// backupLocation completes a backup's name to "namespace/name".
func (c *connection) backupLocation(arg string) string {
	if strings.Contains(arg, "/") {
		return arg
	}
	return c.namespace + "/" + arg
}

// missingBackup words the error for a backup that does not exist, and returns any other error as it is.
func (c *connection) missingBackup(err error) error {
	missing, ok := errors.AsType[*dunnage.BackupNotFoundError](err)
	if !ok {
		return err
	}
	return exit(exitRefused, nil, fmt.Sprintf("there is no backup %s in namespace %s on %s\n"+
		"'dunnage backup list -A' shows the backups of every namespace.", missing.Name, missing.Namespace, c.cluster))
}

// openBackup opens a backup in the cluster, or a file. A file needs no kubeconfig.
func (a *app) openBackup(ctx context.Context, arg string) (*dunnage.Backup, error) {
	if isBackupFile(arg) {
		return dunnage.OpenBackupFile(ctx, arg)
	}
	client, err := a.conn.client()
	if err != nil {
		return nil, err
	}
	b, err := client.OpenBackup(ctx, a.conn.backupLocation(arg))
	return b, a.conn.missingBackup(err)
}
