package dunnage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/plan"
)

// ErrWithheld means that objects of a backup are encrypted with a key that this user may not read.
var ErrWithheld = blob.ErrWithheld

// BackupNotFoundError means that a namespace has no backup of that name.
type BackupNotFoundError struct{ Namespace, Name string }

func (e *BackupNotFoundError) Error() string {
	return fmt.Sprintf("there is no backup %s in namespace %s", e.Name, e.Namespace)
}

// BackupOptions are the settings of [Client.CreateBackup]. Set Release, CRDs or both.
type BackupOptions struct {
	// Release names a release in the backup's namespace. The backup contains all custom resources of the CRDs that the
	// release ships or that its controllers register, and the release's own custom resources of other CRDs.
	Release string
	// CRDs are saved with all their custom resources, whoever installed them.
	CRDs []string
	// Reason is shown in the list of backups.
	Reason string
	// Keep is how many backups of this method stay in the cluster, for this release or these CRDs. Zero means ten.
	// An older backup stays too, for as long as it has the last copy of anything. Files are never deleted.
	Keep int
	// Dir, if set, receives the backup as a file, and nothing is written to the cluster.
	Dir string
	// Confirm, if set, is shown the CRDs whose custom resources will be saved. The backup is made only if it returns nil.
	Confirm func(ctx context.Context, crds []string) error
}

// CreateBackup saves CRDs and their custom resources to Secrets in a namespace, which is created if it is missing.
// It returns ErrNotFound if the options name a release that does not exist.
func (c *Client) CreateBackup(ctx context.Context, namespace string, opts BackupOptions) (plan.BackupInfo, error) {
	if err := opts.check(namespace); err != nil {
		return plan.BackupInfo{}, err
	}
	request := backup.Request{Manual: true, Reason: opts.Reason, Keep: opts.Keep}
	if opts.Release != "" {
		request.Release = plan.Release{Namespace: namespace, Name: opts.Release}
	}
	var err error
	request.Kinds, err = c.kindsToBackUp(ctx, request.Release, opts.CRDs)
	if err != nil {
		return plan.BackupInfo{}, err
	}
	if opts.Confirm != nil {
		crds := make([]string, len(request.Kinds))
		for i, kind := range request.Kinds {
			crds[i] = kind.CRD
		}
		if err := opts.Confirm(ctx, crds); err != nil {
			return plan.BackupInfo{}, err
		}
	}
	return backup.Create(ctx, c.cluster, backup.Target{Namespace: namespace, Dir: opts.Dir}, request)
}

func (o BackupOptions) check(namespace string) error {
	switch {
	case o.Release == "" && len(o.CRDs) == 0:
		return errors.New("a backup needs a release or a CRD")
	case o.Keep < 0:
		return errors.New("the number of backups to keep cannot be negative")
	}
	return checkNamespace(namespace)
}

func (c *Client) kindsToBackUp(ctx context.Context, release plan.Release, crds []string) ([]backup.Kind, error) {
	named, err := backup.ForCRDs(ctx, c.cluster, crds)
	if err != nil || release.Name == "" {
		return named, err
	}
	ofRelease, err := backup.ForRelease(ctx, c.cluster, release)
	switch {
	case errors.Is(err, backup.ErrNoRelease):
		return nil, fmt.Errorf("%s: %w", release, ErrNotFound)
	case err != nil:
		return nil, err
	case len(ofRelease)+len(named) == 0:
		return nil, fmt.Errorf("release %s has no CRD and no custom resource, so there is nothing to back up", release)
	}
	return append(ofRelease, named...), nil
}

// BackupFilter narrows a list of backups. The zero value selects all of them.
type BackupFilter struct {
	// Release selects the backups of the releases that have this name.
	Release string
}

func (f BackupFilter) excludes(info plan.BackupInfo) bool {
	return f.Release != "" && info.Release.Name != f.Release
}

// ListBackups returns the backups of a namespace, or of all if it is empty, oldest first. It reads each backup whole, to count its
// last copies. A backup that cannot be read gives an error beside the others. The list is nil only if none could be made.
func (c *Client) ListBackups(ctx context.Context, namespace string, filter BackupFilter) ([]plan.BackupInfo, error) {
	infos, err := backup.List(ctx, c.cluster, namespace)
	infos = slices.DeleteFunc(infos, filter.excludes)
	return infos, errors.Join(err, backup.CountLastCopies(ctx, c.cluster, infos))
}

// ListBackupFiles is [Client.ListBackups] for the backup files of a folder. It needs no cluster, and counts no last copies.
func ListBackupFiles(ctx context.Context, dir string, filter BackupFilter) ([]plan.BackupInfo, error) {
	infos, err := backup.ListDir(ctx, dir)
	return slices.DeleteFunc(infos, filter.excludes), err
}

// DeleteBackupsOptions are the settings of [Client.DeleteBackups].
type DeleteBackupsOptions struct {
	// Confirm, if set, is shown the backups, each once. They are deleted only if it returns nil.
	Confirm func(ctx context.Context, locations []string) error
}

// DeleteBackups deletes backups from the cluster, even those that are damaged or have a last copy. Each location is
// "namespace/name". If one of them does not exist, the error is a *BackupNotFoundError and none is deleted.
// It returns the locations that it has deleted, also beside an error.
func (c *Client) DeleteBackups(ctx context.Context, locations []string, opts DeleteBackupsOptions) (deleted []string, _ error) {
	var found []string
	for _, location := range locations {
		namespace, name, _ := strings.Cut(location, "/")
		if err := backup.Find(ctx, c.cluster, namespace, name); err != nil {
			return nil, publicBackupError(err, namespace, name)
		}
		if !slices.Contains(found, location) {
			found = append(found, location)
		}
	}
	if opts.Confirm != nil {
		if err := opts.Confirm(ctx, slices.Clone(found)); err != nil {
			return nil, err
		}
	}
	for _, location := range found {
		namespace, name, _ := strings.Cut(location, "/")
		if err := backup.Delete(ctx, c.cluster, namespace, name); err != nil {
			return deleted, err
		}
		deleted = append(deleted, location)
	}
	return deleted, nil
}

func publicBackupError(err error, namespace, name string) error {
	if errors.Is(err, backup.ErrNotFound) {
		return &BackupNotFoundError{Namespace: namespace, Name: name}
	}
	return err
}

// Backup is a backup that has been opened. It is read an object at a time, so it may be of any size.
// It needs no closing, and is not safe for concurrent use.
type Backup struct{ archive *backup.Backup }

// OpenBackup opens a backup in the cluster. The location is "namespace/name", as [plan.Result] and [plan.BackupInfo] give it.
// If there is no such backup, the error is a *BackupNotFoundError.
func (c *Client) OpenBackup(ctx context.Context, location string) (*Backup, error) {
	namespace, name, _ := strings.Cut(location, "/")
	archive, err := backup.Open(ctx, c.cluster, namespace, name)
	if err != nil {
		return nil, publicBackupError(err, namespace, name)
	}
	return &Backup{archive}, nil
}

// OpenBackupFile opens a backup file, and checks that it is whole. It needs no cluster.
func OpenBackupFile(ctx context.Context, path string) (*Backup, error) {
	archive, err := backup.OpenFile(ctx, path)
	if err != nil {
		return nil, err
	}
	return &Backup{archive}, nil
}

// Info describes the backup. Its Omitted is known once the objects have been read.
func (b *Backup) Info() plan.BackupInfo { return b.archive.BackupInfo }

// Each calls fn with each CRD, followed by its custom resources, and with any other object, Secrets included. The objects
// have no UID, resourceVersion or owner references, so that they can be applied to any cluster.
func (b *Backup) Each(ctx context.Context, fn func(bundle.Object) error) error {
	return b.archive.Each(ctx, func(saved *unstructured.Unstructured) error {
		return fn(bundle.Object{Unstructured: backup.Portable(saved)})
	})
}

// Export copies the backup to a new file that only its owner can read, and describes the copy.
func (b *Backup) Export(ctx context.Context, path string) (plan.BackupInfo, error) {
	if err := b.archive.Export(ctx, path); err != nil {
		return plan.BackupInfo{}, err
	}
	copied := b.Info()
	copied.Namespace, copied.File = "", path
	return copied, nil
}

// Omission says why Each or Export has left objects out, or is nil if they have left out none.
// It matches ErrWithheld if another user could read those objects. Otherwise their encryption key is lost.
func (b *Backup) Omission() error { return b.archive.Omission() }
