package model

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/topology"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// Decisions is what the planner has decided so far, with the inputs from which it has decided.
// Only the planner makes one. Its Items, ByRef and Findings take the place of those of its inputs.
type Decisions struct {
	*Desired
	*Observed
	Surroundings

	// Items has one item for each desired item, in the same order.
	Items    []*Item
	ByRef    map[bundle.Ref]*Item
	Findings plan.Findings
	// TopologyAfter relates the objects that the release has after the run. TopologyBefore does
	// so for those that it has now, in a run that may take something away.
	TopologyAfter, TopologyBefore *topology.Index

	Removal Removal
	// References is what is known of the owner references that name a version which stops being served.
	References References
	// Destruction is what the run destroys, and Impact what goes with that.
	// The gate refuses any other object, unless a step admits one that it has found or made, such as a hook.
	Destruction impact.Request
	Impact      impact.Assessment
	// RetainedPVCs is what the record is to remember of the PVCs that this run and earlier ones leave behind.
	RetainedPVCs []record.RetainedPVC
}

// Item is one object as it is desired, as it was observed, and what is to be done about the difference.
type Item struct {
	DesiredItem
	Observation
	Decision
}

// Decision is what is to be done with an item.
type Decision struct {
	Action plan.Action
	// Body is what is applied: the desired object, less the fields that are left to other field managers.
	Body     *unstructured.Unstructured
	Replicas *int64
	Changes  []fields.Change
	Notes    []string
	// Validated is set once preflight has checked the write, even if that has shown it to change nothing.
	Validated bool
	// DryRunPassed is set if the API server, with the policies and webhooks that it has now, has accepted the update.
	DryRunPassed bool
	// Unions names the fields that keep the apply from working until their union, such as a Deployment's strategy, is switched.
	Unions []string
	// Reclaims are the fields that have left the bundle, and that are taken back from other field managers so that the apply removes them.
	Reclaims []fields.Dropped
	// KeepsDependents is set for an object that is deleted without its dependents, as a StatefulSet is when it is recreated.
	KeepsDependents bool
	// UsedAsIs is set for a namespace or CRD that the release uses and does not manage.
	UsedAsIs bool
	// Differs is set when the object will not be as the bundle has it, so that the next run must compare it in full.
	Differs bool
	// LeavesRecord is set when the item leaves the record with no write.
	LeavesRecord bool
	// ResumesAdoption is set for a CRD that an earlier run, which has not succeeded, began to adopt.
	ResumesAdoption bool
	// Installer, if set, is the field manager that the object is created for.
	Installer string
	// Original, if set, is the form from before its adoption that the object returns to.
	Original *unstructured.Unstructured
	// BeforeFailedRun, if set, is the object before a failed run took fields from other field managers, which get those fields back.
	BeforeFailedRun *unstructured.Unstructured

	// FinalCRD is the form that a CRD has after the run.
	FinalCRD *meta.CRD
	// Upgrade is set if the live CRD differs from that form.
	Upgrade *CRDUpgrade
}

// UpToDate reports whether metadata alone shows the object to be as the bundle has it.
func (i *Item) UpToDate() bool { return i.KnownToMatch || i.Matches(i.Meta) }

// Adopts reports whether the run takes the object over from another installer.
func (i *Item) Adopts() bool { return i.Action == plan.Adopt || i.ResumesAdoption }

// SendsDesired reports whether the run sends the desired object to the API server.
func (i *Item) SendsDesired() bool {
	return i.Desired != nil && i.Action.Writes() && i.Action != plan.Claim
}

// MayChange reports whether the object may behave otherwise after the run. That includes an update which turns out to
// change nothing: a killed run may have made it, and the workload's rollout may still be under way. The item may be nil.
func (i *Item) MayChange() bool {
	if i == nil {
		return false
	}
	return i.Validated || i.SendsDesired()
}

// Writes reports whether any item is to be written.
func (d *Decisions) Writes() bool {
	return slices.ContainsFunc(d.Items, func(i *Item) bool { return i.Action.Writes() })
}

// HookForms returns the forms in which an item runs as a hook in this run.
func (d *Decisions) HookForms(item *Item) []*DesiredObject {
	forms := []*DesiredObject{item.HookAt("pre-" + d.HookEvent), item.HookAt("post-" + d.HookEvent)}
	return slices.Compact(slices.DeleteFunc(forms, func(form *DesiredObject) bool { return form == nil }))
}

// ReleaseNamespace returns the item for the release's namespace, or nil if the release does not manage that.
func (d *Decisions) ReleaseNamespace() *Item { return d.ByRef[meta.NamespaceRef(d.Release.Namespace)] }

// ProviderOf returns the item for the bundle's CRD or APIService of an item's kind, or nil.
func (d *Decisions) ProviderOf(item *Item) *Item {
	if item.Provider == nil {
		return nil
	}
	return d.ByRef[item.Provider.Ref]
}

// CRDItem returns the item for a kind's CRD, whether that stays or leaves, or nil if the release does not have it.
func (d *Decisions) CRDItem(kind catalog.Kind) *Item { return d.ByRef[meta.CRDRef(kind.CRDName())] }

// Definition returns the CRD that a custom resource will have once the run is over, if it is known.
func (d *Decisions) Definition(item *Item) *meta.CRD {
	if provider := d.ProviderOf(item); provider != nil && provider.FinalCRD != nil {
		return provider.FinalCRD
	}
	return cmp.Or(d.Expected.CRDs[item.Ref.GroupKind()], d.CRDs[item.Kind.CRDName()])
}

// NamespaceAtStart returns a namespace as the run will find it, or nil if it will not exist. It reports whether that is known.
func (d *Decisions) NamespaceAtStart(name string) (namespace metav1.Object, known bool) {
	if expected, changes := d.Expected.Namespace(name); changes {
		return expected, true
	}
	namespace, known = d.Namespaces[name]
	return namespace, known
}

// CreatedByFailedRun reports whether an item was made by the very run that is being rolled back, so that removing it loses nothing.
func (d *Decisions) CreatedByFailedRun(item *Item) bool {
	switch {
	case d.FailedRevision == 0 || item.Entry == nil || item.Entry.Since != d.FailedRevision:
		return false
	case !meta.IsVolume(item.Ref):
		return true
	case item.Ref.Namespace == "" || item.Meta == nil:
		return false // A new PersistentVolume may refer to a disk that is much older.
	}
	// So may a new PVC that names or selects its volume.
	picksItsVolume := fields.AppliedField(item.Meta, "spec", "volumeName") || fields.AppliedField(item.Meta, "spec", "selector")
	return !picksItsVolume
}

// DeletedNamespaces returns the names of the Namespaces that the run deletes, or that are deleted with their owner.
func (d *Decisions) DeletedNamespaces() []string {
	names := d.Impact.DeletedNamespaces()
	for _, item := range d.Items {
		if item.Action == plan.Delete && meta.IsNamespace(item.Ref) {
			names = append(names, item.Ref.Name)
		}
	}
	return names
}

// RuntimeKinds returns the kinds that the release's controllers are known to register.
func (d *Decisions) RuntimeKinds() []schema.GroupKind {
	kinds := slices.Clone(d.Bundle.RuntimeKinds)
	if d.Record != nil {
		kinds = append(kinds, d.Record.Kinds...)
	} else if d.Previous != nil { // In "delete --source", the source takes the place of the record.
		kinds = append(kinds, d.Previous.RuntimeKinds...)
	}
	for _, item := range d.Items {
		if item.KindPending && item.Provider == nil {
			kinds = append(kinds, item.Ref.GroupKind())
		}
	}
	slices.SortFunc(kinds, func(a, b schema.GroupKind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind))
	})
	return slices.Compact(kinds)
}
