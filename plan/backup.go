package plan

import (
	"cmp"
	"slices"
	"time"
)

// BackupInfo describes a backup. It has either a Namespace or a File.
type BackupInfo struct {
	Name string `json:"name"`
	// Release is zero for a backup that belongs to no release.
	Release   Release      `json:"release,omitzero"`
	Reason    string       `json:"reason,omitempty"`
	Time      time.Time    `json:"time"`
	Namespace string       `json:"namespace,omitempty"`
	File      string       `json:"file,omitempty"`
	Kinds     []BackupKind `json:"kinds"`
	// Objects does not count the CRDs.
	Objects int `json:"objects"`
	// Omitted counts the objects that were left out when the backup was read, because their encryption key is not available.
	Omitted int `json:"omitted,omitempty"`
	// Dropped names the older backups that were deleted when this one was made.
	Dropped []string `json:"dropped,omitempty"`
	// Precaution is set for a backup before a change that loses nothing, such as a migration.
	Precaution bool `json:"precaution,omitempty"`
	// LastCopies counts the objects with content that is neither in the cluster nor in a later backup.
	// Bytes is the size of a backup that has any. Only a list of the cluster's backups sets these two.
	LastCopies int `json:"lastCopies,omitempty"`
	Bytes      int `json:"bytes,omitempty"`
	// Unencrypted is set for a backup of Dunnage 0.1.0 in which objects of other namespaces are still readable.
	// Only a list of the cluster's backups sets it.
	Unencrypted bool `json:"unencrypted,omitempty"`
}

// Location returns the backup's file, or "namespace/name".
func (b BackupInfo) Location() string { return cmp.Or(b.File, b.Namespace+"/"+b.Name) }

// BackupKind counts the objects of one kind in a backup.
type BackupKind struct {
	// Name is "plural.group", as a CRD is named.
	Name    string `json:"name"`
	Objects int    `json:"objects"`
	// Unread are the stored versions through which the objects could not be read.
	// A field that only such a version shows is not in the backup.
	Unread []string `json:"unread,omitempty"`
}

// RestorePlan is what a restore will do.
type RestorePlan struct {
	Kinds []RestoreKind `json:"kinds"`
	// Namespaces are missing, and will be created.
	Namespaces []string `json:"namespaces,omitempty"`
	Findings   Findings `json:"findings,omitempty"`
}

// HasChanges reports whether the restore would write anything.
func (p *RestorePlan) HasChanges() bool {
	return slices.ContainsFunc(p.Kinds, func(k RestoreKind) bool { return k.CRD != "" || k.Created+k.Overwritten > 0 })
}

// RestoreKind is what a restore will do with one kind.
type RestoreKind struct {
	Name string    `json:"name"`
	CRD  CRDChange `json:"crd,omitempty"`
	RestoreCounts
}

// CRDChange is what a restore does to a CRD. It is empty if the CRD stays as it is.
type CRDChange string

// The changes that a restore makes to a CRD.
const (
	CreateCRD CRDChange = "create"
	WidenCRD  CRDChange = "widen"
)

// RestoreCounts says what becomes of the objects of a backup.
type RestoreCounts struct {
	Created     int `json:"created"`
	Overwritten int `json:"overwritten"`
	// Skipped counts the objects that exist and are left as they are.
	Skipped int `json:"skipped"`
}

// Restored is what a restore has written.
type Restored struct {
	RestoreCounts
	// Findings are those that came up after planning, the cause of a failure among them.
	Findings Findings `json:"findings,omitempty"`
	// Backup contains the objects that were overwritten, as they were before.
	Backup *BackupInfo `json:"backup,omitempty"`
	// LaterBackups contain the objects that someone wrote to after that backup.
	LaterBackups []BackupInfo `json:"laterBackups,omitempty"`
}

// RestoreResult is how a restore ended.
type RestoreResult struct {
	Outcome Outcome `json:"outcome"`
	// Plan is nil if the restore ended before it had one.
	Plan *RestorePlan `json:"plan,omitempty"`
	// Restored is nil unless the restore began to write.
	Restored *Restored `json:"restored,omitempty"`
}
