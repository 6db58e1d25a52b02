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
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/blob"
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
	var (
		crds    []string
		target  backup.Target
		request = backup.Request{Manual: true}
		yes     bool
	)
	cmd := &cobra.Command{
		Use:   "create [RELEASE]",
		Short: "Back up the objects of a release's CRDs, or of any CRD",
		Long: `Back up CRDs and all their objects, in every namespace. For a release these are its
CRDs, those that its controllers register, and its own instances of other CRDs.`,
		Example: `  dunnage backup create shop -n shop
  dunnage backup create --crd widgets.example.com --backup-dir ./backups`,
		Args: arguments,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 && len(crds) == 0:
				return usagef("name a release, or a CRD with --crd")
			case request.Keep < 1:
				return usagef("--keep must be at least 1")
			case target.Dir != "" && cmd.Flags().Changed("keep"):
				return usagef("--keep counts the backups in the cluster; files are never deleted")
			}
			c, err := a.conn.connect()
			if err != nil {
				return err
			}
			if target.Namespace = a.conn.namespace; len(args) > 0 {
				request.Release = a.conn.release(args[0])
			}
			if request.Kinds, err = a.kindsToSave(cmd.Context(), c, request, crds); err != nil {
				return err
			}
			return a.createBackup(cmd.Context(), c, target, request, yes)
		},
	}
	cmd.Flags().StringSliceVar(&crds, "crd", nil, "back up the CRD of this `name`, whoever installed it; repeatable")
	cmd.Flags().StringVar(&request.Reason, "reason", "", "`text` for the list of backups")
	cmd.Flags().IntVar(&request.Keep, "keep", backup.DefaultKeep, "how many backups of this command stay in the cluster, for this release or these CRDs, beside those with a last copy")
	bindBackupDir(cmd, &target.Dir)
	bindYes(cmd, &yes)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}

func (a *app) kindsToSave(ctx context.Context, c *kube.Cluster, request backup.Request, crds []string) ([]backup.Kind, error) {
	kinds, err := backup.ForCRDs(ctx, c, crds)
	if err != nil || request.Release.Namespace == "" {
		return kinds, err
	}
	own, err := backup.ForRelease(ctx, c, request.Release)
	if errors.Is(err, backup.ErrNoRelease) {
		return nil, a.conn.missing(request.Release, dunnage.ErrNotFound)
	}
	if err == nil && len(own)+len(kinds) == 0 {
		err = fmt.Errorf("release %s has no CRD and no instance of one, so there is nothing to back up", request.Release)
	}
	return append(own, kinds...), err
}

func (a *app) createBackup(ctx context.Context, c *kube.Cluster, target backup.Target, request backup.Request, yes bool) error {
	if target.Dir == "" && !yes {
		intent := report.Intent{Cluster: a.conn.cluster, Title: "Back up to Secrets in namespace " + target.Namespace}
		for _, k := range request.Kinds {
			intent.Lines = append(intent.Lines, k.CRD)
		}
		if err := a.confirm(ctx, intent, fmt.Sprintf("Back up, and keep the last %d?", request.Keep), false); err != nil {
			return err
		}
	}
	a.progress.Begin("Backing up", 0)
	info, err := backup.Create(ctx, c, target, request)
	if err != nil {
		return err
	}
	return a.print(report.BackedUp{Info: info})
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
			unwanted := func(info backup.Info) bool { return len(args) > 0 && info.Release.Name != args[0] }
			infos, where, err := a.listBackups(cmd.Context(), dir, all, unwanted)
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

func (a *app) listBackups(ctx context.Context, dir string, all bool, unwanted func(backup.Info) bool) ([]backup.Info, string, error) {
	if dir != "" {
		infos, err := backup.ListDir(ctx, dir)
		return slices.DeleteFunc(infos, unwanted), dir, err
	}
	c, err := a.conn.connect()
	if err != nil {
		return nil, "", err
	}
	namespace, where := a.conn.searched(all)
	infos, err := backup.List(ctx, c, namespace)
	infos = slices.DeleteFunc(infos, unwanted)
	return infos, where, errors.Join(err, backup.CountLastCopies(ctx, c, infos))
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
			c, err := a.conn.connect()
			if err != nil {
				return err
			}
			return a.deleteBackups(cmd.Context(), c, args, yes)
		},
	}
	bindYes(cmd, &yes)
	a.bindOutput(cmd)
	a.conn.bind(cmd)
	return cmd
}

func (a *app) deleteBackups(ctx context.Context, c *kube.Cluster, args []string, yes bool) error {
	var locations []string
	for _, arg := range args {
		namespace, name := a.conn.backupPlace(arg)
		if err := backup.Find(ctx, c, namespace, name); err != nil {
			return a.conn.missingBackup(arg, err)
		}
		if location := namespace + "/" + name; !slices.Contains(locations, location) {
			locations = append(locations, location)
		}
	}
	intent := report.Intent{Cluster: a.conn.cluster, Title: "Delete backups", Lines: locations}
	if err := a.confirm(ctx, intent, "Delete "+tally.Of(len(locations), "backup")+" for good?", yes); err != nil {
		return err
	}
	a.startWriting()
	for _, location := range locations {
		namespace, name := a.conn.backupPlace(location)
		if err := backup.Delete(ctx, c, namespace, name); err != nil {
			return exit(exitStopped, nil, a.explain(ctx, err)+"\n'dunnage backup list' shows which are left.")
		}
	}
	return a.print(report.DeletedBackups{Deleted: locations})
}

// isBackupFile tells a path from "name" and "namespace/name".
func isBackupFile(arg string) bool {
	_, err := os.Stat(arg)
	return err == nil || backup.IsFileName(arg) || filepath.IsAbs(arg) || strings.HasPrefix(arg, ".") || strings.Count(arg, "/") > 1
}

func (c *connection) backupPlace(arg string) (namespace, name string) {
	if namespace, name, ok := strings.Cut(arg, "/"); ok {
		return namespace, name
	}
	return c.namespace, arg
}

// missingBackup words the error for a backup that does not exist, and leaves others as they are.
func (c *connection) missingBackup(arg string, err error) error {
	if !errors.Is(err, backup.ErrNotFound) {
		return err
	}
	namespace, name := c.backupPlace(arg)
	return exit(exitRefused, nil, fmt.Sprintf("there is no backup %s in namespace %s on %s\n'dunnage backup list -A' shows the backups of every namespace.", name, namespace, c.cluster))
}

// openBackup reads a file with no cluster at all.
func (a *app) openBackup(ctx context.Context, arg string) (*backup.Backup, error) {
	if isBackupFile(arg) {
		return backup.OpenFile(ctx, arg)
	}
	c, err := a.conn.connect()
	if err != nil {
		return nil, err
	}
	namespace, name := a.conn.backupPlace(arg)
	b, err := backup.Open(ctx, c, namespace, name)
	return b, a.conn.missingBackup(arg, err)
}

// reportOmission fails an export that lacks objects which are lost. One that has all that this user may read succeeds, and says so.
func (a *app) reportOmission(omission error) error {
	if errors.Is(omission, blob.ErrWithheld) {
		a.progress.Say("Warning: " + omission.Error())
		return nil
	}
	return omission
}
