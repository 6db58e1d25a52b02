// Package record is what Dunnage remembers of a release, as data. Package
// store keeps it in the cluster.
package record

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// MaxRevisions bounds the history. The last revision that succeeded is kept
// however many failed after it.
const MaxRevisions = 10

// Record is the state of one release.
type Record struct {
	Release plan.Release `json:"release"`
	// Revisions is the history, oldest first. A stored record has at least one.
	Revisions []Revision `json:"revisions"`
	// Inventory lists every object that the release has made or may have made.
	Inventory []Entry `json:"inventory,omitempty"`
	// Kinds are the kinds that a controller of the release registers at run time.
	Kinds Kinds `json:"runtimeKinds,omitempty"`
	// Controller, if set, is the object, such as a Release, for which a controller keeps the release.
	Controller *corev1.ObjectReference `json:"controller,omitempty"`
	// Stack, if set, identifies the stack that last ran the release.
	Stack string `json:"stack,omitempty"`
	// RetainedPVCs are the PersistentVolumeClaims that runs have left behind, or were about to.
	RetainedPVCs []RetainedPVC `json:"leftClaims,omitempty"`
	// HistoryLost is set once damage has destroyed the earlier revisions, until a new one succeeds.
	// Meanwhile the release counts as installed.
	HistoryLost bool `json:"historyLost,omitempty"`
	// InventoryLost is set in what is left of a record that cannot be read. It cannot be saved until the inventory is rebuilt.
	InventoryLost bool `json:"-"`
}

// RetainedPVC is a PersistentVolumeClaim that has stayed when what it belonged to was removed.
type RetainedPVC struct {
	Ref bundle.Ref `json:"ref"`
	// Owner is the removed object, such as a StatefulSet, that the PVC belonged to. It is zero if the bundle had the PVC itself.
	Owner bundle.Ref `json:"owner,omitzero"`
	// Secrets are the release's Secrets that may be needed to use the data, such as a database's password.
	Secrets []bundle.Ref `json:"secrets,omitempty"`
}

// Revision is one entry of the history, and where its objects are stored.
type Revision struct {
	plan.Revision
	// Digest identifies the revision's bundle, whatever the order of its objects.
	Digest string `json:"digest,omitempty"`
	// Manifest stores the list of the revision's objects. It is empty for a delete.
	Manifest Blob `json:"manifest,omitempty"`
	// Partial marks a revision of a scoped run after which the software is not installed, as when only its CRDs are.
	Partial bool `json:"partial,omitempty"`
	// BackTo is the revision that a rollback returns to.
	BackTo int `json:"backTo,omitempty"`
	// Packs are the blobs that store the objects that the manifest lists.
	Packs []Blob `json:"packs,omitempty"`
	// Incomplete marks a revision whose manifest does not list all of its objects, because a damaged record had lost them.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Blob names stored bytes by their content.
type Blob string

// UnknownDigest is the digest of an object that was in a bundle, and whose stored content is lost.
const UnknownDigest = "unknown"

// Content names one stored object. Its Pack is empty once that blob is lost.
type Content struct {
	Digest string `json:"digest"`
	Pack   Blob   `json:"pack"`
}

// Entry is one object of the inventory.
type Entry struct {
	Ref     bundle.Ref `json:"ref"`
	Version string     `json:"version"`
	// Resource is the kind's plural name. It is empty while the kind is not registered.
	Resource string `json:"resource,omitempty"`
	// UID is empty between the intent to create the object and the end of that run.
	UID types.UID `json:"uid,omitempty"`
	// Content is the object as the bundle gave it. It is zero for an object
	// that is in no bundle any more, but has yet to be removed.
	Content Content `json:"content,omitzero"`
	// FieldsHash is a hash of the fields that the last apply came to own. It is
	// empty when the object must be compared in full.
	FieldsHash string `json:"fields,omitempty"`
	// Replicas is the count that the bundle gave when it was last applied.
	Replicas *int64 `json:"replicas,omitempty"`
	// RanBeforeHooks marks a workload that had replicas when a run with hooks began, until a run succeeds.
	// If it has none meanwhile, a hook is taken to have stopped it.
	RanBeforeHooks bool `json:"ranBeforeHooks,omitempty"`
	// Since is the revision that created or adopted the object, or zero if that is not known.
	Since int `json:"since"`
	// Original is the object as it was before it was adopted.
	Original Content `json:"original,omitzero"`
	// BeforeFailedRun is the object as it was before a run took some of its fields from other field managers. It is kept until a run succeeds.
	BeforeFailedRun Content `json:"found,omitzero"`
	// Hook marks an object that exists only while or after it runs.
	Hook bool `json:"hook,omitempty"`
	// OutcomeUnknown marks a Job or Pod that no run has seen ready. Once it has been cleared away, nothing shows whether it has failed.
	OutcomeUnknown bool `json:"outcomeUnknown,omitempty"`
	// Spared marks an object that may or may not still be desired: the record was damaged, and could not tell.
	// It is never pruned, only deleted with the release, until a run succeeds whose bundle has it.
	Spared bool `json:"spared,omitempty"`
}

// Latest returns the last revision, or nil for a nil record.
func (r *Record) Latest() *Revision {
	return r.last(func(Revision) bool { return true })
}

// LastGood returns the last revision before the given one that succeeded, or nil.
func (r *Record) LastGood(before int) *Revision {
	return r.last(func(v Revision) bool { return v.Number < before && v.State == plan.Succeeded })
}

// LastStored returns the last revision that has a bundle, or had one that is lost, or nil.
func (r *Record) LastStored() *Revision {
	return r.last(func(v Revision) bool { return v.Manifest != "" || v.Incomplete })
}

// Find returns a revision by its number, or nil.
func (r *Record) Find(number int) *Revision {
	return r.last(func(v Revision) bool { return v.Number == number })
}

// Next returns the number of the next revision.
func (r *Record) Next() int {
	if latest := r.Latest(); latest != nil {
		return latest.Number + 1
	}
	return 1
}

// Installed reports whether the last revision that succeeded installed the software.
func (r *Record) Installed() bool {
	good := r.LastGood(r.Next())
	if good == nil {
		return r != nil && r.HistoryLost
	}
	return !good.Partial
}

func (r *Record) last(matches func(Revision) bool) *Revision {
	if r == nil {
		return nil
	}
	for i := len(r.Revisions) - 1; i >= 0; i-- {
		if matches(r.Revisions[i]) {
			return &r.Revisions[i]
		}
	}
	return nil
}
