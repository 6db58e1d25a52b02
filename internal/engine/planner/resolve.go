// Package planner decides what a run does, and in what order. It has no client,
// clock or file: between its stages, others read the cluster into the state.
//
// The stages are Resolve, Decide, DecideRemoval and Order.
package planner

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// Resolve joins the bundle and the record into items, and finds each one's kind.
func Resolve(request work.Request, snapshot work.Snapshot) *work.State {
	s := &work.State{Request: request, Snapshot: snapshot, ByRef: map[bundle.Ref]*work.Item{}}
	s.Secrets = secretsOf(request)
	if len(s.Bundle.Objects) == 0 && (s.Operation == plan.OpInstall || s.Operation == plan.OpUpgrade) {
		s.Report(plan.Finding{Severity: plan.Error, Code: code.EmptySource, Summary: "the bundle has no objects",
			Hint: "Check the source. To remove a release, use dunnage delete"})
		return s
	}
	r := &resolver{State: s}
	if s.Foreign() && !slices.ContainsFunc(s.Bundle.Objects, func(o bundle.Object) bool { return o.Unstructured != nil && meta.IsCRD(o.Ref()) }) {
		s.Report(plan.Finding{Severity: plan.Error, Code: code.EmptySource, Summary: "the bundle has no CRDs", Hint: "Check the source. A chart may need a value to render them"})
		return s
	}
	r.addCRDs()
	r.addOthers()
	r.addRecorded()
	r.addPrevious()
	if s.Unrecorded {
		r.addUnrecorded()
	} else {
		r.addHome()
	}
	s.Items = slices.SortedFunc(maps.Values(s.ByRef), func(a, b *work.Item) int { return a.Ref.Compare(b.Ref) })
	for _, item := range s.Items {
		r.findKind(item)
	}
	allowForDamage(s)
	s.Digest = digestOf(s)
	s.Phase = hookPhase(s)
	return s
}

type resolver struct {
	*work.State
	defined   definitions
	generated map[string]int // How often each object with a generateName has been seen.
}

// inScope reports whether the run may touch an object.
func (r *resolver) inScope(ref bundle.Ref) bool {
	switch {
	case r.SkipCRDs:
		return !meta.IsCRD(ref)
	case r.OnlyCRDs:
		// An instance cannot outlive its CRD.
		provider := r.ByRef[meta.CRDRef(r.Catalog.Kinds[ref.GroupKind()].CRDName())]
		return meta.IsCRD(ref) || r.Operation == plan.OpDelete && provider != nil ||
			r.EndsRelease() && ref == meta.NamespaceRef(r.Release.Namespace)
	}
	return true
}

// addCRDs comes first, since a CRD says whether its instances have a namespace.
func (r *resolver) addCRDs() {
	r.addWanted(meta.IsCRD)
	for ref, original := range r.Originals {
		// The way back to an adopted CRD's old form must lose nothing either.
		if meta.IsCRD(ref) && r.ByRef[ref] == nil && r.inScope(ref) {
			r.item(ref).Want = &work.Want{Object: bundle.Object{Unstructured: fields.Clean(original)}}
			r.item(ref).Original = original
		}
	}
	r.defined = define(r.State)
}

func (r *resolver) addOthers() {
	r.addWanted(func(ref bundle.Ref) bool { return !meta.IsCRD(ref) })
}

func (r *resolver) addWanted(selected func(bundle.Ref) bool) {
	for _, object := range r.Bundle.Objects {
		if !r.wellFormed(object, selected) || !r.inScope(object.Ref()) {
			continue
		}
		if want := r.prepare(object); want != nil {
			r.Contents = append(r.Contents, work.Stored{Object: object, Digest: want.Digest})
			r.fold(want)
		}
	}
}

func (r *resolver) item(ref bundle.Ref) *work.Item {
	if r.ByRef[ref] == nil {
		r.ByRef[ref] = &work.Item{Ref: ref, Decision: work.Decision{Action: plan.None}}
	}
	return r.ByRef[ref]
}

func (r *resolver) addRecorded() {
	if r.Record == nil {
		return
	}
	for i := range r.Record.Inventory {
		entry := r.Record.Inventory[i]
		// The scope of a kind that was not registered yet was a guess.
		entry.Ref = r.place(entry.Ref)
		r.item(entry.Ref).Entry = &entry
	}
	for _, item := range r.ByRef {
		item.Outside = item.Want == nil && !r.inScope(item.Ref)
	}
}

// addPrevious carries over what lies outside the scope, and finds a delete's hooks.
func (r *resolver) addPrevious() {
	if r.Previous == nil {
		return
	}
	for _, object := range r.Previous.Objects {
		if !r.inScope(object.Ref()) {
			r.Contents = append(r.Contents, work.Stored{Object: object, Digest: record.Digest(object.Unstructured)})
			continue
		}
		hints, _ := meta.HintsOf(object) // It was checked before it was stored.
		_, served := r.Catalog.Kinds[object.Ref().GroupKind()]
		if r.Operation != plan.OpDelete || r.Unrecorded || hints.Hook == nil || !served {
			continue
		}
		if want := r.prepare(object); want != nil {
			r.fold(want)
			r.ByRef[want.Ref()].Want = nil
		}
	}
}

// addUnrecorded stands in for a record with the source that the objects were installed from.
func (r *resolver) addUnrecorded() {
	if r.Previous == nil {
		return
	}
	for _, crds := range []bool{true, false} {
		for _, object := range r.Previous.Objects {
			if r.wellFormed(object, func(ref bundle.Ref) bool { return meta.IsCRD(ref) == crds }) && object.GetName() != "" {
				item := r.item(r.place(object.Ref()))
				item.Entry, item.Outside = &record.Entry{Ref: item.Ref, Version: object.GroupVersionKind().Version}, !r.inScope(item.Ref)
			}
		}
	}
}

// addHome makes the namespace of the record an item of the release where the
// release has to create it, and keeps it from being pruned while the record needs it.
func (r *resolver) addHome() {
	ref := meta.NamespaceRef(r.Release.Namespace)
	live, read := r.Namespaces[ref.Name]
	missing := read && live == nil
	// A run that was killed may have left the namespace and no record.
	ours := live != nil && r.Record == nil && (&work.Item{Ref: ref}).OwnedBy(r.Release, live)
	switch item := r.ByRef[ref]; {
	case item != nil:
		item.Outside = item.Want == nil && !r.EndsRelease()
	case ours && r.EndsRelease():
		r.item(ref).Entry = &record.Entry{Ref: ref, Version: "v1", UID: live.GetUID()}
	case (missing || ours) && !r.EndsRelease():
		namespace := &unstructured.Unstructured{}
		namespace.SetGroupVersionKind(ref.GroupKind().WithVersion("v1"))
		namespace.SetName(ref.Name)
		namespace.SetLabels(meta.Labels(r.Release, ref))
		r.item(ref).Want = &work.Want{Object: bundle.Object{Unstructured: namespace}}
	}
}

func digestOf(s *work.State) string {
	digests := make([]string, len(s.Contents))
	for i, stored := range s.Contents {
		digests[i] = stored.Digest
	}
	slices.Sort(digests)
	sum := sha256.Sum256(fmt.Append(nil, slices.Compact(digests), generatedCount(s), s.Bundle.RuntimeKinds, s.Bundle.RequiredKinds, s.Bundle.Memo))
	return hex.EncodeToString(sum[:16])
}

// generatedCount tells two copies of an object with a generateName from one.
func generatedCount(s *work.State) (n int) {
	for _, stored := range s.Contents {
		if stored.GetName() == "" {
			n++
		}
	}
	return n
}

// Revises reports whether the run makes a revision even if it writes no object.
func Revises(s *work.State) bool { return differsFromLatest(s) || s.Damage.Any() }

func differsFromLatest(s *work.State) bool {
	latest := s.Record.Latest()
	if s.Unrecorded {
		return false
	}
	return latest == nil || latest.State != plan.Succeeded || latest.Digest != s.Digest
}

// repairs reports whether the bundle is the last good one, and the only one tried since. A repair may take several runs.
func repairs(s *work.State) bool {
	good := s.Record.LastGood(s.Record.Next())
	if !differsFromLatest(s) {
		return true
	}
	return good != nil && s.Operation != plan.OpDelete &&
		s.Record.Find(good.Number+1) != nil && // Otherwise the history has dropped some of what was tried.
		!slices.ContainsFunc(s.Record.Revisions, func(r record.Revision) bool { return r.Number >= good.Number && r.Digest != s.Digest })
}

// hookPhase runs no hooks for a mere repair, nor on the way back from a first
// install, when the controller that delete hooks count on may never have run.
func hookPhase(s *work.State) string {
	switch {
	case s.NoHooks, s.OnlyCRDs, repairs(s), s.Operation == plan.OpRollback && s.BackTo == 0, s.Operation == plan.OpForget:
		return ""
	case s.Operation == plan.OpInstall && helmInstalled(s):
		return string(plan.OpUpgrade) // Helm has run the install hooks.
	}
	return string(s.Operation)
}

// helmInstalled reports whether Helm has, or had until a takeover was killed, a release of the same name.
func helmInstalled(s *work.State) bool {
	for _, original := range s.Originals {
		// What is kept outlives the release that it names.
		if owner, _ := meta.HelmOwner(original); owner == s.Release && !meta.Keeps(original) && !meta.IsCRD(bundle.Object{Unstructured: original}.Ref()) {
			return true
		}
	}
	return s.Helm[s.Release] != nil
}
