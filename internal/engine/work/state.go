// Package work is the data of one run: what was asked, what the cluster holds,
// what was decided and what came of it. The planner decides, packages observe
// and preflight read the cluster, and rollout writes to it.
package work

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/permit"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/release/record"
	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
	"dunnage.dev/dunnage/plan"
)

// Instances says what becomes of the instances that a removal would hurt.
type Instances string

// The choices for instances.
const (
	RefuseIfHurt    Instances = ""
	DeleteInstances Instances = "delete"
	KeepInstances   Instances = "keep"
	OrphanInstances Instances = "orphan"
)

// Policy is the user's choices for a run.
type Policy struct {
	Adopt, NoWait, NoRollback, NoHooks bool
	OnlyCRDs, SkipCRDs                 bool
	// RemoveCRDs lets a delete take CRDs too.
	RemoveCRDs bool
	// KeepVolumes keeps the volumes that would go with their owners.
	KeepVolumes bool
	Instances   Instances
	Allow       []plan.Permit
	BackupDir   string
	// Reviewed, if set, is a plan that the run may not go beyond.
	Reviewed *plan.Plan
	// ShowSecrets leaves secrets in what the run shows. What it stores as a message never has any.
	ShowSecrets bool
	// Preview is set for a plan that is only shown, perhaps to a user who may not carry it out.
	Preview bool
	// Unrecorded is set for work on objects of no release. No record is read or written.
	Unrecorded bool
	// CRDPhase cuts a change to another installer's CRDs in two.
	CRDPhase CRDPhase
	// HelmRelease, if set, is the release in the run's namespace that such CRDs' chart was rendered for.
	HelmRelease string
	// Successor is the field manager that gets the objects of a release that is forgotten.
	Successor string
}

// CRDPhase is a half of a change to CRDs. The zero value is the whole of it.
type CRDPhase string

// WidenPhase comes before the controller is replaced. The other half is whatever is left, and so the same as the whole.
const WidenPhase CRDPhase = "widen"

// Allows reports whether the user accepts a finding on an object.
func (p Policy) Allows(code plan.Code, ref bundle.Ref) bool {
	return permit.Covers(p.Allow, code, ref)
}

// Scoped reports whether the run leaves a part of the release alone.
func (p Policy) Scoped() bool { return p.OnlyCRDs || p.SkipCRDs }

// Request is one move from what is there to a bundle.
type Request struct {
	Policy
	Release   plan.Release
	Operation plan.Operation
	// Controller, if set, is the object for which a controller makes the run.
	Controller *corev1.ObjectReference
	// Bundle is empty for a delete, and for going back from a first install.
	Bundle *bundle.Bundle
	// Record is nil if the release does not exist.
	Record *record.Record
	// Secrets knows the secrets of all that the run has read. Resolve adds those of the request's own objects.
	Secrets *redact.Redactor
	// NamespaceGoing is set while the release's namespace is being deleted. Record is then made from the live objects, and is not stored.
	NamespaceGoing bool
	// LostServices are then the release's Services in that namespace. They are not items, and may be gone already.
	LostServices []bundle.Ref
	// Damage is what could not be read of the record.
	Damage Damage
	// Previous is the bundle that the release has now. It is read only for a
	// delete and for a scoped run.
	Previous *bundle.Bundle
	// LastGood is the bundle of the last revision that succeeded. It is read only if a later one did not.
	LastGood *bundle.Bundle
	// BackTo is the revision that a rollback returns to; zero for none at all.
	BackTo int
	// Originals are the objects adopted since BackTo, or else since the last run that succeeded, as they were before.
	Originals map[bundle.Ref]*unstructured.Unstructured
	// Undoing is the revision that has just failed, when going back from it.
	Undoing int
	// Found has the objects of which runs that did not succeed took fields from others, as they found them.
	Found map[bundle.Ref]*unstructured.Unstructured
}

// Redactor returns the redactor for what the run shows.
func (r Request) Redactor() *redact.Redactor { return r.Secrets.Unless(r.ShowSecrets) }

// Is reports whether a release is the run's own. A run with no record has none, whatever name it goes by.
func (r Request) Is(release plan.Release) bool { return !r.Unrecorded && release == r.Release }

// GoingBack reports whether the run is the way back from a failure.
func (r Request) GoingBack() bool { return r.Undoing != 0 }

// EndsRelease reports whether no record is left afterwards.
func (r Request) EndsRelease() bool {
	return (r.Operation == plan.OpDelete || r.Operation == plan.OpForget || r.Operation == plan.OpRollback && r.BackTo == 0) && !r.leavesSome()
}

// leavesSome reports whether the record lists an object outside the run's scope.
func (r Request) leavesSome() bool {
	return r.Scoped() && (r.Record == nil || slices.ContainsFunc(r.Record.Inventory, func(e record.Entry) bool {
		// A namespace that was made only for the record has no content.
		return meta.IsCRD(e.Ref) == r.SkipCRDs && (e.Ref != meta.NamespaceRef(r.Release.Namespace) || e.Content.Digest != "")
	}))
}

// State is a request and all that is known about it so far.
type State struct {
	Request
	// Items has one item for each object that is wanted or recorded, sorted by reference.
	Items []*Item
	ByRef map[bundle.Ref]*Item
	// Contents is what the new revision stores, and Digest identifies it.
	Contents []Stored
	Digest   string
	// Wanted relates the objects that the release has after the run. Before does
	// so for those that it has now, in a run that may take something away.
	Wanted, Before *topology.Index
	// Phase is the event whose hooks run, such as "install". It is empty if none do.
	Phase    string
	Findings plan.Findings

	Snapshot
	Removal Removal
	Owners  Owners
	// Destruction is what the run destroys, and Impact what goes with that. The gate holds the walk to both.
	Destruction impact.Request
	Impact      impact.Assessment
	// LeftClaims is what the record is to remember of the PersistentVolumeClaims that this run and earlier ones leave behind.
	LeftClaims []record.LeftClaim
}

// Stored is an object as the bundle gave it.
type Stored struct {
	bundle.Object
	Digest string
}

// Snapshot is what was read of the cluster, apart from the items themselves.
type Snapshot struct {
	Catalog *catalog.Catalog
	// CRDs holds the live CRDs that were read in full, by name.
	CRDs map[string]*meta.CRD
	// Namespaces holds nil for one that does not exist, and nothing for one that could not be read.
	Namespaces map[string]metav1.Object
	// Others holds the records of the releases that label or claim an item;
	// nil for one that does not exist, and nothing for one that could not be read.
	Others map[plan.Release]*record.Record
	// Callers are the cluster's webhook configurations and, in a removal, its APIServices.
	Callers []*unstructured.Unstructured
	// Helm holds the Helm releases that the run may take objects from.
	Helm map[plan.Release]*HelmRelease
	// Stopped is true for each object of Flux or Argo CD that is known to apply nothing any more.
	Stopped map[bundle.Ref]bool
	// Sandbox is nil in a real cluster.
	Sandbox *sandboxinfo.Info
}

// HelmRelease is Helm's record of a release, and the objects of its latest revision.
type HelmRelease struct {
	Secrets []Resident
	Objects []bundle.Ref
}

// Foreign reports whether the run changes CRDs that stay another installer's.
func (r Request) Foreign() bool { return r.Operation == plan.OpCRDs }

// Report adds a finding.
func (s *State) Report(f plan.Finding) { s.Findings = append(s.Findings, f) }

// Writes reports whether any item is to be written.
func (s *State) Writes() bool {
	return slices.ContainsFunc(s.Items, func(i *Item) bool { return i.Action.Writes() })
}

// Runs returns the forms in which an item runs as a hook in this run.
func (s *State) Runs(item *Item) []*Want {
	forms := []*Want{item.HookAt("pre-" + s.Phase), item.HookAt("post-" + s.Phase)}
	return slices.Compact(slices.DeleteFunc(forms, func(w *Want) bool { return w == nil }))
}

// Home returns the item for the namespace of the record, if the release has it as one.
func (s *State) Home() *Item { return s.ByRef[meta.NamespaceRef(s.Release.Namespace)] }

// Definition returns the CRD that an instance will have once the run is over, if it is known.
func (s *State) Definition(item *Item) *meta.CRD {
	if p := item.Provider; p != nil && p.Target != nil {
		return p.Target
	}
	return s.CRDs[item.Kind.CRDName()]
}

// Adopts reports whether the run takes an item over, or goes on with a takeover of a CRD that has not succeeded yet.
func (s *State) Adopts(item *Item) bool {
	return item.Action == plan.Adopt || meta.IsCRD(item.Ref) && s.Operation != plan.OpRollback && s.Originals[item.Ref] != nil
}

// Fresh reports whether an item was made by the very run that is being undone,
// so that removing it loses nothing.
func (s *State) Fresh(item *Item) bool {
	if !s.GoingBack() || item.Entry == nil || item.Entry.Since != s.Undoing {
		return false
	}
	// A new volume, or a claim that names one, may stand for a disk that is much older.
	return !meta.IsVolume(item.Ref) || item.Ref.Namespace != "" && item.Meta != nil &&
		!fields.Sets(item.Meta, "spec", "volumeName") && !fields.Sets(item.Meta, "spec", "selector")
}

// RuntimeKinds returns the kinds that the release's controllers are known to register.
func (s *State) RuntimeKinds() []schema.GroupKind {
	kinds := slices.Clone(s.Bundle.RuntimeKinds)
	if s.Record != nil {
		kinds = append(kinds, s.Record.Kinds...)
	} else if s.Previous != nil { // The source of a removal stands in for the record.
		kinds = append(kinds, s.Previous.RuntimeKinds...)
	}
	for _, item := range s.Items {
		if item.Pending && item.Provider == nil {
			kinds = append(kinds, item.Ref.GroupKind())
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupKind) int {
		return bundle.Ref{Group: a.Group, Kind: a.Kind}.Compare(bundle.Ref{Group: b.Group, Kind: b.Kind})
	})
	return slices.Compact(kinds)
}
