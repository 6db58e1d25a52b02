// Package backup saves objects, with their CRDs, to Secrets or to a file, and reads
// them back. docs/reference/formats.md has the layout. Package restore writes them to a cluster.
package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/release/blob"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

const (
	// FallbackNamespace takes the backups of a run that deletes its own namespace.
	FallbackNamespace = record.SystemNamespace
	// DefaultKeep is the number of runs whose backups are kept, in each series.
	DefaultKeep = 10
	// FieldManager is the field manager of a restore's writes, and of the dry runs that a backup makes.
	FieldManager = "dunnage-restore"

	maxReason = 500
)

// Target is where a backup goes.
type Target struct {
	// Namespace is created if it is missing.
	Namespace string
	// Dir, if set, receives a file that only its owner can read, and nothing is written to the cluster.
	Dir string
	// Leaving names the namespaces that the run deletes, which must get neither the backup nor its keys.
	Leaving []string
}

// Kind is the objects of one kind that are to be saved.
type Kind struct {
	// CRD is the name of the kind's CRD, which is saved too. With no Resource, a
	// kind whose CRD does not exist is skipped.
	CRD string
	// Resource says where to read a kind that has no CRD, or whose CRD the user may not see.
	Resource schema.GroupVersionResource
	// All means every object of the kind, in every namespace.
	All bool
	// Objects are saved unless All is set. Those that do not exist are skipped.
	Objects []bundle.Ref
	// Copies are saved as they are given. They are for objects that can no longer be read.
	Copies []*unstructured.Unstructured
}

// Request says what to save, and why.
type Request struct {
	// Release is zero for a backup that belongs to none.
	Release plan.Release
	Reason  string
	Kinds   []Kind
	// Keep is the number of runs whose backups stay in the cluster, this one
	// included. Zero means DefaultKeep. A run lasts for as long as the release stays locked.
	// An older backup stays too, for as long as it has the last copy of anything.
	Keep int
	// ChangeID, if set, identifies a change across its retries and its rollback. For each of the
	// last Keep changes, the first and the last backup with each reason stay too.
	ChangeID string
	// Manual marks a backup that a user asked for. Manual backups are counted apart from
	// the backups of runs, so that one sort never pushes the other out.
	Manual bool
	// Precaution marks a backup before a change that loses nothing, such as a migration. Such a backup is not kept
	// because one of its objects has changed since. It is kept only if one of them has been deleted.
	Precaution bool
	// Leaving adds to the target's: these namespaces have been found to go with the objects that are saved.
	Leaving []string
	// OnSaved, if set, is shown each object as it goes into the backup, by one call at a time.
	OnSaved func(*unstructured.Unstructured)

	// Restoring names the backup that is being restored, in the backup of what that restore overwrites.
	Restoring string
}

func byAge(a, b plan.BackupInfo) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Location(), b.Location()))
}

// Create makes a backup. One that fails leaves nothing that could be taken for a backup.
func Create(ctx context.Context, c *kube.Cluster, target Target, request Request) (plan.BackupInfo, error) {
	request.Kinds = mergeKinds(request.Kinds)
	now := time.Now().UTC()
	info := plan.BackupInfo{
		Name: nameOf(request, now), Release: request.Release, Reason: fmt.Sprintf("%.*s", maxReason, request.Reason), Time: now,
		Precaution: request.Precaution,
	}
	var err error
	if target.Dir != "" {
		info.File, err = createFile(target.Dir, info.Name, func(w io.Writer) error { return capture(ctx, c, request, newEncoder(w, &info)) })
	} else {
		info.Namespace, target.Leaving = target.Namespace, slices.Concat(target.Leaving, request.Leaving)
		if slices.Contains(target.Leaving, info.Namespace) {
			info.Namespace = FallbackNamespace
		}
		err = createSecrets(ctx, c, target, request, &info)
	}
	if errors.Is(err, blob.ErrNoPlaceForKey) {
		return plan.BackupInfo{}, fmt.Errorf("back up: %w. %s. A backup to a folder needs no key", err, blob.KeysHint)
	}
	if err != nil {
		return plan.BackupInfo{}, fmt.Errorf("back up: %w", err)
	}
	return info, nil
}

func nameOf(request Request, now time.Time) string {
	subject := request.Release.Name
	if subject == "" && len(request.Kinds) > 0 {
		subject, _, _ = strings.Cut(request.Kinds[0].name(), ".")
	}
	subject = cmp.Or(strings.TrimRight(fmt.Sprintf("%.31s", subject), ".-"), "backup")
	return fmt.Sprintf("%s-%s-%.5s", subject, now.Format("20060102-150405"), strings.ToLower(rand.Text()))
}

func (k Kind) name() string { return cmp.Or(k.CRD, k.Resource.GroupResource().String()) }
