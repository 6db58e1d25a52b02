package model

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/finding/remedy"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// Desired is a request, resolved into the objects that the release should have and those that it should no longer have.
type Desired struct {
	Request
	Cluster
	// Items has one item for each object that is in the bundle or in the record, sorted by reference.
	Items []*DesiredItem
	ByRef map[bundle.Ref]*DesiredItem
	// Definitions has the bundle's CRD for each kind that it defines.
	Definitions map[schema.GroupKind]*DesiredItem
	// Contents is what the new revision stores, and Digest identifies it.
	Contents []Stored
	Digest   string
	// HookEvent is the event whose hooks run, such as "install". It is empty if none do.
	HookEvent string
	Findings  plan.Findings
}

// Stored is an object as the bundle gave it.
type Stored struct {
	bundle.Object
	Digest string
}

// DesiredObject is an object of the bundle, ready to be sent: in its namespace, with a name and the release's labels.
type DesiredObject struct {
	bundle.Object
	meta.Hints
	// Digest is that of the object as the bundle gave it. It is empty for the
	// release's namespace if the bundle lacks that, and it is created only for the record.
	Digest string
	// Given is the object as the bundle gave it.
	Given *unstructured.Unstructured
	// Generated is set when the bundle gave only generateName.
	Generated bool
}

// DesiredItem is one object that is in the bundle, in the record, or in both.
type DesiredItem struct {
	Ref bundle.Ref
	// Desired is nil for an object that the bundle lacks.
	Desired *DesiredObject
	// Entry is nil for an object that the record lacks.
	Entry *record.Entry
	// Hooks has the object's forms as a hook. A chart may give one for each phase.
	Hooks []*DesiredObject
	// LeftAlone is set for a recorded object that the run leaves alone, although the bundle lacks it.
	LeftAlone bool
	// CRD is the desired object parsed, if that is a valid CRD.
	CRD *meta.CRD
	// Reverts is set for an adopted CRD that the bundle lacks. Its desired form is the one from before the adoption.
	Reverts bool

	// Kind lists the versions that can be read now. Version is the one to write.
	Kind    catalog.Kind
	Version string
	// Provider is the bundle's CRD or APIService for the kind, if it has one.
	Provider *DesiredItem
	// KindPending is set when the kind or version is not served, and no CRD of the bundle or of an earlier plan has it.
	KindPending bool
}

// Resource returns the resource that the item is written through.
func (i *DesiredItem) Resource() schema.GroupVersionResource { return i.Kind.At(i.Version) }

// Origin returns the item's place in the bundle, if it has one.
func (i *DesiredItem) Origin() bundle.Origin {
	if i.Desired == nil {
		return bundle.Origin{}
	}
	return i.Desired.Origin
}

// Leaving reports whether the item is to leave the release: the record lists it, and the bundle does not.
func (i *DesiredItem) Leaving() bool { return i.Desired == nil && !i.LeftAlone }

// IsHook reports whether the item is created at a hook's phase, and not kept as the bundle has it.
func (i *DesiredItem) IsHook() bool { return len(i.Hooks) > 0 }

// RunsOnce reports whether the item does its work and ends, so that nothing depends on it afterwards.
func (i *DesiredItem) RunsOnce() bool {
	return meta.Is(i.Ref, "batch", "Job") || meta.Is(i.Ref, "", "Pod")
}

// HookAt returns the item's form that runs at a phase, such as "pre-install", or nil.
func (i *DesiredItem) HookAt(phase string) *DesiredObject {
	for _, form := range i.Hooks {
		if slices.Contains(form.Hook.Phases, phase) {
			return form
		}
	}
	return nil
}

// Matches reports whether a live object's metadata alone shows it to be as the bundle has it. The object may be nil.
func (i *DesiredItem) Matches(live metav1.Object) bool {
	if i.Desired == nil || i.Entry == nil || live == nil {
		return false
	}
	return i.Entry.UID == live.GetUID() && i.Entry.Content.Digest == i.Desired.Digest && !i.mayHaveDrifted(live)
}

// mayHaveDrifted reports whether a field that the release applied may have changed since, or a run has left a patch of its own behind.
func (i *DesiredItem) mayHaveDrifted(live metav1.Object) bool {
	isCRD := meta.IsCRD(i.Ref)
	switch {
	case i.Entry.FieldsHash == "":
		return true // The last apply did not finish.
	case i.Entry.FieldsHash != fields.Hash(live, isCRD):
		return true
	}
	return !isCRD && fields.PatchedByUs(live) // A CRD's hash covers its generation, and so shows a patch too.
}

// OwnedBy reports whether a live object of the item's name is the release's.
func (i *DesiredItem) OwnedBy(release plan.Release, live metav1.Object) bool {
	if i.Entry == nil {
		return MarkedBy(release, i.Ref, live)
	}
	// An adoption moves an object's fields before it labels it, and may be killed in between.
	wasWritten := fields.Applied(live) || fields.PatchedByUs(live)
	adoptionBegun := i.Entry.UID == "" && i.Entry.Original.Digest != "" && wasWritten
	recorded := adoptionBegun || i.Entry.UID == live.GetUID()
	if meta.IsCRD(i.Ref) {
		return recorded || MarkedBy(release, i.Ref, live)
	}
	labelledFor, labelled := meta.ReleaseOf(live)
	switch {
	case !labelled:
		return recorded
	case labelledFor != release:
		return false
	}
	// The label may be a controller's copy. It counts if Dunnage applied the object, or if the release once created one of this name.
	return recorded || fields.Applied(live) || i.Entry.UID != ""
}

// MarkedBy reports whether a live object shows by itself, with no record, that it is the release's.
// Controllers copy labels to the objects that they make, so a label counts only beside Dunnage's field manager.
func MarkedBy(release plan.Release, ref bundle.Ref, live metav1.Object) bool {
	if meta.IsCRD(ref) {
		return live.GetAnnotations()[meta.ClaimKey(release)] != ""
	}
	labelledFor, labelled := meta.ReleaseOf(live)
	return labelled && labelledFor == release && fields.Applied(live)
}

// Finding starts a finding about the item.
func (i *DesiredItem) Finding(severity plan.Severity, c plan.Code, summary, hint string) plan.Finding {
	return plan.Finding{Severity: severity, Code: c, Ref: i.Ref, Origin: i.Origin(), Summary: summary, Hint: hint}
}

// Offering is Finding with remedies in place of a hint.
func (i *DesiredItem) Offering(severity plan.Severity, c plan.Code, summary string, remedies ...plan.Remedy) plan.Finding {
	return remedy.Offer(i.Finding(severity, c, summary, ""), remedies...)
}

// KindOf returns a kind as it will be when the run writes its objects, and reports whether anything provides it by then.
func (d *Desired) KindOf(groupKind schema.GroupKind) (catalog.Kind, bool) {
	if definition := d.Definitions[groupKind]; definition != nil {
		return catalog.OfCRD(definition.CRD), true
	}
	crd, changes := d.Expected.CRDs[groupKind]
	switch {
	case changes && crd == nil:
		return catalog.Kind{}, false
	case changes:
		return catalog.OfCRD(crd), true
	}
	kind, served := d.Catalog.Kinds[groupKind]
	return kind, served
}

// Place gives a reference the namespace that its kind calls for.
func (d *Desired) Place(ref bundle.Ref) bundle.Ref {
	kind, known := d.KindOf(ref.GroupKind())
	return meta.Place(ref, known && !kind.Namespaced, d.Release.Namespace)
}

// Declares reports whether the bundle, or a release that runs first, says that a controller registers a kind.
func (d *Desired) Declares(kind schema.GroupKind) bool {
	return slices.Contains(d.Bundle.RuntimeKinds, kind) || slices.Contains(d.Expected.RuntimeKinds, kind)
}

// DiffersFromLatest reports whether the bundle is anything but that of the latest revision, which has succeeded.
func (d *Desired) DiffersFromLatest() bool {
	if !d.Recorded {
		return false
	}
	latest := d.Record.Latest()
	return latest == nil || latest.State != plan.Succeeded || latest.Digest != d.Digest
}

// Revises reports whether the run makes a revision even if it writes no object.
func (d *Desired) Revises() bool { return d.DiffersFromLatest() || d.Damage.Any() }
