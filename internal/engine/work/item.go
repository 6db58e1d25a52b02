package work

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

// Want is an object of the bundle, ready to be sent: in its namespace, with a
// name and the release's labels.
type Want struct {
	bundle.Object
	meta.Hints
	// Digest is that of the object as the bundle gave it. It is empty for a
	// namespace that the bundle lacks and the record needs.
	Digest string
	// Given is the object as the bundle gave it.
	Given *unstructured.Unstructured
	// Generated is set when the bundle gave only generateName.
	Generated bool
}

// Item is one object that the bundle wants, the record lists, or both.
type Item struct {
	Ref   bundle.Ref
	Want  *Want
	Entry *record.Entry
	// Hooks has the object's forms as a hook. A chart may give one for each phase.
	Hooks []*Want
	// Outside is set for a recorded object that the run's scope leaves alone.
	Outside bool

	// Kind lists the versions that can be read now. Version is the one to write.
	Kind    catalog.Kind
	Version string
	// Provider is the bundle's CRD or APIService for the kind, if it has one.
	Provider *Item
	// Pending is set when the kind or version is not served, and no CRD of the bundle has it.
	Pending bool

	// Meta is the live object's metadata, or nil if there is none. Live is the
	// whole of it, where that had to be read.
	Meta    metav1.Object
	Live    *unstructured.Unstructured
	ReadErr error

	Decision
	Result Result
}

// Decision is what is to be done with an item.
type Decision struct {
	Action plan.Action
	// Body is what is applied: the want, less the fields that are left to others.
	Body     *unstructured.Unstructured
	Replicas *int64
	Changes  []fields.Change
	Notes    []string
	// Unions names the fields that keep the apply from working until their union is switched.
	Unions []string
	// KeepsDependants is set for an object that is deleted without what it owns, as a StatefulSet is when it is recreated.
	KeepsDependants bool
	// Borrowed is set for a namespace or CRD that is used and stays another's.
	Borrowed bool
	// Differs is set when the object will not be as the bundle has it, so that
	// the next run must compare it in full.
	Differs bool
	// Dropped is set when the item leaves the record with no write.
	Dropped bool
	// Installer, if set, is the field manager that the object is created for.
	Installer string
	// Original, if set, is what the object returns to.
	Original *unstructured.Unstructured

	// Target is the form that a CRD has after the run, and Route the way to it
	// from a live one that differs.
	Target *meta.CRD
	Route  *Route
}

// Result is what the walk did with an item.
type Result struct {
	// Touched is set once a write may have reached the server.
	Touched bool
	// Object is the server's answer to the last write, and Done says that no more will follow.
	Object *unstructured.Unstructured
	Done   bool
	// Existed is set when an object that was to be created turned out to be there, and was taken over.
	Existed bool
	// Gone is set once the object is deleted, or is no longer the release's.
	Gone bool
}

// Resource returns the resource that the item is written through.
func (i *Item) Resource() schema.GroupVersionResource { return i.Kind.At(i.Version) }

// Origin returns the item's place in the bundle, if it has one.
func (i *Item) Origin() bundle.Origin {
	if i.Want == nil {
		return bundle.Origin{}
	}
	return i.Want.Origin
}

// Leaving reports whether the record lists the item and the bundle does not.
func (i *Item) Leaving() bool { return i.Want == nil && !i.Outside }

// IsHook reports whether the item is created at a phase, and not kept as the bundle has it.
func (i *Item) IsHook() bool { return len(i.Hooks) > 0 }

// RunsOnce reports whether the item does its work and ends, so that nothing rests on it afterwards.
func (i *Item) RunsOnce() bool { return meta.Is(i.Ref, "batch", "Job") || meta.Is(i.Ref, "", "Pod") }

// HookAt returns the item's form that runs at a phase, such as "pre-install", or nil.
func (i *Item) HookAt(phase string) *Want {
	for _, form := range i.Hooks {
		if slices.Contains(form.Hook.Phases, phase) {
			return form
		}
	}
	return nil
}

// Edited reports whether a field that the release applied may have changed since,
// or a run has left another set. A CRD's hash shows both.
func (i *Item) Edited() bool {
	isCRD := meta.IsCRD(i.Ref)
	return i.Entry.Fields == "" || i.Entry.Fields != fields.Hash(i.Meta, isCRD) || !isCRD && fields.Patched(i.Meta)
}

// Settled reports whether metadata alone shows the object to be as wanted.
func (i *Item) Settled() bool {
	return i.Want != nil && i.Entry != nil && i.Meta != nil && i.Entry.UID == i.Meta.GetUID() &&
		i.Entry.Content.Digest == i.Want.Digest && !i.Edited()
}

// Finding starts a finding about the item.
func (i *Item) Finding(severity plan.Severity, code plan.Code, summary, hint string) plan.Finding {
	return plan.Finding{Severity: severity, Code: code, Ref: i.Ref, Origin: i.Origin(), Summary: summary, Hint: hint}
}

// OwnedBy reports whether an object of the item's name is the release's.
// Controllers copy labels to the objects that they make, so a label alone is not enough.
func (i *Item) OwnedBy(release plan.Release, live metav1.Object) bool {
	// An adoption moves an object's fields before it marks it, and may be killed in between.
	begun := i.Entry != nil && i.Entry.UID == "" && i.Entry.Original.Digest != "" && (fields.Applied(live) || fields.Patched(live))
	recorded := begun || i.Entry != nil && i.Entry.UID == live.GetUID()
	if meta.IsCRD(i.Ref) {
		return recorded || live.GetAnnotations()[meta.ClaimKey(release)] != ""
	}
	if owner, ok := meta.Owner(live); ok {
		return owner == release && (recorded || fields.Applied(live) || i.Entry != nil && i.Entry.UID != "")
	}
	return recorded
}

// Offering is Finding with remedies in place of a hint.
func (i *Item) Offering(severity plan.Severity, c plan.Code, summary string, remedies ...plan.Remedy) plan.Finding {
	return remedy.Offer(i.Finding(severity, c, summary, ""), remedies...)
}
