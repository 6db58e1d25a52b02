// Package backup saves objects, with their CRDs, to Secrets or to a file, and
// restores them. docs/formats.md has the layout.
package backup

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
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

	maxReason = 500
)

// Target is where a backup goes.
type Target struct {
	// Namespace is created if it is missing.
	Namespace string
	// Dir, if set, receives a file that only its owner can read, and the cluster nothing.
	Dir string
	// Leaving names the namespaces that the run deletes, which must not get the backup's keys.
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
	// Copies are saved as they are given. They stand for objects that can no longer be read.
	Copies []*unstructured.Unstructured
}

// Request says what to save, and why.
type Request struct {
	// Release is zero for a backup that belongs to none.
	Release plan.Release
	Reason  string
	Kinds   []Kind
	// Keep is the number of runs whose backups stay in the cluster, this one
	// included. Zero means DefaultKeep. A run is one hold of the release's lock.
	// An older backup stays too, for as long as it has the last copy of anything.
	Keep int
	// Aim, if set, is the same for all runs that try to make one change. For each of the
	// last Keep aims, the first and the last backup with each reason stay too.
	Aim string
	// Manual marks a backup that a user asked for. These are counted apart, so
	// that they and those of runs never push each other out.
	Manual bool
	// Precaution marks a backup before a change that loses nothing, such as a migration. What its
	// objects have said since does not keep it: only an object that has gone does.
	Precaution bool
	// OnSaved, if set, is shown each object as it goes into the backup, by one call at a time.
	OnSaved func(*unstructured.Unstructured)

	// restoring is set for the backup of what a restore overwrites.
	restoring *Info
}

// Header is what is known of a backup before its first object.
type Header struct {
	Name    string       `json:"name"`
	Release plan.Release `json:"release,omitzero"`
	Reason  string       `json:"reason,omitempty"`
	Time    time.Time    `json:"time"`
}

// Info describes a backup. It has either a Namespace or a File.
type Info struct {
	Header
	Namespace string     `json:"namespace,omitempty"`
	File      string     `json:"file,omitempty"`
	Kinds     []KindInfo `json:"kinds"`
	// Objects does not count the CRDs.
	Objects int `json:"objects"`
	// Omitted counts those of them that were left out when the backup was read, because their encryption key is not at hand.
	Omitted int `json:"omitted,omitempty"`
	// Dropped are the older backups that Create deleted to make room.
	Dropped []string `json:"dropped,omitempty"`
	// Precaution is as in the Request.
	Precaution bool `json:"precaution,omitempty"`
	// LastCopies counts the objects with content that is nowhere else, and Bytes is the size of a backup that has any.
	// Only CountLastCopies sets them.
	LastCopies int `json:"lastCopies,omitempty"`
	Bytes      int `json:"bytes,omitempty"`
	// Unencrypted is set for a backup of Dunnage 0.1.0 in which objects of other namespaces are still readable.
	// Only CountLastCopies sets it.
	Unencrypted bool `json:"unencrypted,omitempty"`
}

// KindInfo is a backup's share of one kind.
type KindInfo struct {
	// Name is "plural.group", as a CRD is named.
	Name    string `json:"name"`
	Objects int    `json:"objects"`
	// Unread are the stored versions that could not be read through. A field
	// that only such a version shows is not in the backup.
	Unread []string `json:"unread,omitempty"`
}

// Location returns the file, or "namespace/name".
func (i Info) Location() string { return cmp.Or(i.File, i.Namespace+"/"+i.Name) }

func byAge(a, b Info) int {
	return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Location(), b.Location()))
}

// Create makes a backup. One that fails leaves nothing that could be taken for a backup.
func Create(ctx context.Context, c *kube.Cluster, target Target, request Request) (Info, error) {
	request.Kinds = fold(request.Kinds)
	now := time.Now().UTC()
	info := Info{Header: Header{
		Name: nameOf(request, now), Release: request.Release, Reason: fmt.Sprintf("%.*s", maxReason, request.Reason), Time: now,
	}, Precaution: request.Precaution}
	var err error
	if target.Dir != "" {
		info.File, err = createFile(target.Dir, info.Name, func(w io.Writer) error { return capture(ctx, c, request, newEncoder(w, &info)) })
	} else {
		info.Namespace = target.Namespace
		err = createSecrets(ctx, c, target, request, &info)
	}
	if errors.Is(err, blob.ErrNoPlaceForKey) {
		return Info{}, fmt.Errorf("back up: %w. %s. A backup to a folder needs no key", err, blob.KeysHint)
	}
	if err != nil {
		return Info{}, fmt.Errorf("back up: %w", err)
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
