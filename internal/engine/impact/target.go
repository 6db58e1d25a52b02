package impact

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
)

// Action is how a run destroys a target.
type Action int

// The ways to destroy a target.
const (
	// Delete takes the target's dependents with it.
	Delete Action = iota
	// DeleteAlone leaves its dependents, or is for an object that cannot have any worth keeping.
	DeleteAlone
	// ScaleDown takes Pods from a StatefulSet whose retention policy then deletes their PersistentVolumeClaims.
	ScaleDown
	// Overwrite replaces values of an object that stays.
	Overwrite
)

// Backup says when a target is backed up before it is destroyed.
type Backup int

// The rules for backing a target up.
const (
	Always Backup = iota
	// IfEdited is for an object that a stored revision can bring back whole, unless someone else has written to it.
	IfEdited
	// IfCustomized is IfEdited for a workload, Service or the like, where what controllers maintain does not count.
	IfCustomized
	// Never is for an object that contains no data.
	Never
)

// Target is an object that a run destroys by a request of its own.
type Target struct {
	Object
	Action Action
	Backup Backup
	// PVCs names the PersistentVolumeClaims that a StatefulSet's retention policy deletes.
	// After a scale-down, each goes with one of Pods.
	PVCs, Pods []string
	// Endangers has the CRDs that the target's operator may delete in its clean-up.
	Endangers []Endangered
	// KeepsVolumes is set where nobody can be asked, as for a hook that this run has created.
	KeepsVolumes bool
	// Disposable is set for a built-in object that was made to be thrown away: a hook, or what a failed run has just
	// created. It is deleted even if volumes cannot be listed, or a user with few permissions could never roll back.
	Disposable bool
	// OnlyUnbound is set for a PersistentVolumeClaim that may go only as long as no volume is bound to it.
	OnlyUnbound bool
}

// Endangered is a CRD that an operator has registered, and may delete.
type Endangered struct {
	CRD string
	// Likely is set when the target is the custom resource that tells the operator to install the CRD. Otherwise,
	// as when the two kinds are siblings, the CRD's custom resources are backed up without a search for what they own.
	Likely bool
}

// HasImpact reports whether destroying the target can take other objects with it.
func (t Target) HasImpact() bool { return t.Action == Delete || t.Action == ScaleDown }

// ReachesCluster reports whether what goes with the target can be outside its namespace.
func (t Target) ReachesCluster() bool {
	mayHaveAny := t.Namespace == "" || len(t.Endangers) > 0
	return t.HasImpact() && mayHaveAny
}

// Request is all that a run destroys, and what the user has said about the rest.
type Request struct {
	Targets []Target
	// Stays has the objects that must outlive their owners, such as those that the bundle still has.
	Stays sets.Set[bundle.Ref]
	// KeepVolumes keeps each volume whose loss is not accepted. Without it, such a volume refuses the run.
	KeepVolumes bool
	// KeepCRDs keeps each CRD that has custom resources which the run does not delete.
	KeepCRDs bool
	// Allow accepts the loss of a volume, by its own name or by its target's.
	Allow []plan.Permit
	// Approved, if it is not nil, takes the place of Allow: only these very volumes may go.
	Approved sets.Set[types.UID]
}
