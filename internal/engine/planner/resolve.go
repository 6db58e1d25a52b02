package planner

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/record"
	"dunnage.dev/dunnage/plan"
)

// Resolve joins the bundle and the record into items, and finds each one's kind.
func Resolve(request model.Request, cluster model.Cluster) *model.Desired {
	d := &model.Desired{Request: request, Cluster: cluster, ByRef: map[bundle.Ref]*model.DesiredItem{}}
	d.Secrets = secretsOf(request)
	r := &resolver{Desired: d}
	if r.refuseEmptySource() {
		return d
	}
	r.addCRDs()
	r.addOthers()
	r.addRecorded()
	r.addPrevious()
	if d.Recorded {
		r.addHome()
	} else {
		r.addUnrecorded()
	}
	d.Items = slices.SortedFunc(maps.Values(d.ByRef), func(a, b *model.DesiredItem) int { return a.Ref.Compare(b.Ref) })
	for _, item := range d.Items {
		r.findKind(item)
	}
	r.allowForDamage()
	d.Digest = digestOf(d)
	d.HookEvent = hookPhase(d)
	return d
}

// ResolveBundle is Resolve for a bundle on its own, as a first install of a release would have it. It needs no cluster:
// with no catalog, only the bundle's CRDs and what is known of Kubernetes' own kinds say which objects have a namespace.
func ResolveBundle(b *bundle.Bundle, release plan.Release, served *catalog.Catalog) *model.Desired {
	request := model.Request{Release: release, Operation: plan.OpInstall, Bundle: b}
	request.Capabilities = model.CapabilitiesOf(request, model.Mode{})
	return Resolve(request, model.Cluster{Catalog: cmp.Or(served, &catalog.Catalog{})})
}

// resolver builds a Desired.
type resolver struct {
	*model.Desired
	generated map[string]int // How often each object with a generateName has been seen.
}

func (r *resolver) report(f plan.Finding) { r.Findings = append(r.Findings, f) }

func (r *resolver) refuseEmptySource() bool {
	isCRD := func(o bundle.Object) bool { return o.Unstructured != nil && meta.IsCRD(o.Ref()) }
	f := plan.Finding{Severity: plan.Error, Code: code.EmptySource}
	switch {
	case r.AppliesSource && len(r.Bundle.Objects) == 0:
		f.Summary, f.Hint = "the bundle has no objects", "Check the source. To remove a release, use dunnage delete"
	case !r.OwnsCRDs && !slices.ContainsFunc(r.Bundle.Objects, isCRD):
		f.Summary, f.Hint = "the bundle has no CRDs", "Check the source. A chart may need a value to render them"
	default:
		return false
	}
	r.report(f)
	return true
}

// inScope reports whether the run may touch an object.
func (r *resolver) inScope(ref bundle.Ref) bool {
	switch {
	case r.SkipCRDs:
		return !meta.IsCRD(ref)
	case r.OnlyCRDs:
		// An instance cannot outlive its CRD.
		provider := r.ByRef[meta.CRDRef(r.Catalog.Kinds[ref.GroupKind()].CRDName())]
		return meta.IsCRD(ref) || r.Uninstalls && provider != nil ||
			r.EndsRelease && ref == meta.NamespaceRef(r.Release.Namespace)
	}
	return true
}

// addCRDs comes first, since a CRD says whether its instances have a namespace.
func (r *resolver) addCRDs() {
	r.addWanted(meta.IsCRD)
	for ref, original := range r.Originals {
		// The way back to an adopted CRD's old form must lose nothing either.
		if meta.IsCRD(ref) && r.ByRef[ref] == nil && r.inScope(ref) {
			r.item(ref).Desired = &model.DesiredObject{Object: bundle.Object{Unstructured: fields.Clean(original)}}
			r.item(ref).Reverts = true
		}
	}
	r.define()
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
			r.Contents = append(r.Contents, model.Stored{Object: object, Digest: want.Digest})
			r.fold(want)
		}
	}
}

func (r *resolver) item(ref bundle.Ref) *model.DesiredItem {
	if r.ByRef[ref] == nil {
		r.ByRef[ref] = &model.DesiredItem{Ref: ref}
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
		entry.Ref = r.Place(entry.Ref)
		r.item(entry.Ref).Entry = &entry
	}
	for _, item := range r.ByRef {
		item.LeftAlone = item.Desired == nil && !r.inScope(item.Ref)
	}
}

// addPrevious carries over what lies outside the scope, and finds a delete's hooks.
func (r *resolver) addPrevious() {
	if r.Previous == nil {
		return
	}
	for _, object := range r.Previous.Objects {
		if !r.inScope(object.Ref()) {
			r.Contents = append(r.Contents, model.Stored{Object: object, Digest: record.Digest(object.Unstructured)})
			continue
		}
		hints, _ := meta.HintsOf(object) // It was checked before it was stored.
		_, served := r.Catalog.Kinds[object.Ref().GroupKind()]
		if !r.Uninstalls || !r.Recorded || hints.Hook == nil || !served {
			continue
		}
		if want := r.prepare(object); want != nil {
			r.fold(want)
			r.ByRef[want.Ref()].Desired = nil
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
				item := r.item(r.Place(object.Ref()))
				item.Entry, item.LeftAlone = &record.Entry{Ref: item.Ref, Version: object.GroupVersionKind().Version}, !r.inScope(item.Ref)
			}
		}
	}
}

// addHome makes the namespace of the record an item of the release where the
// release has to create it, and keeps it from being pruned while the record needs it.
func (r *resolver) addHome() {
	ref := meta.NamespaceRef(r.Release.Namespace)
	live, read := r.Namespace, r.NamespaceRead
	if expected, changes := r.Expected.Namespaces[ref.Name]; changes {
		live, read = expected, true
	}
	missing := read && live == nil
	// A run that was killed may have left the namespace and no record.
	ours := live != nil && r.Record == nil && model.MarkedBy(r.Release, ref, live)
	switch item := r.ByRef[ref]; {
	case item != nil:
		item.LeftAlone = item.Desired == nil && !r.EndsRelease
	case ours && r.EndsRelease:
		r.item(ref).Entry = &record.Entry{Ref: ref, Version: "v1", UID: live.GetUID()}
	case (missing || ours) && !r.EndsRelease:
		namespace := &unstructured.Unstructured{}
		namespace.SetGroupVersionKind(ref.GroupKind().WithVersion("v1"))
		namespace.SetName(ref.Name)
		namespace.SetLabels(meta.Labels(r.Release, ref))
		r.item(ref).Desired = &model.DesiredObject{Object: bundle.Object{Unstructured: namespace}}
	}
}

func digestOf(d *model.Desired) string {
	digests := make([]string, len(d.Contents))
	for i, stored := range d.Contents {
		digests[i] = stored.Digest
	}
	slices.Sort(digests)
	sum := sha256.Sum256(fmt.Append(nil, slices.Compact(digests), generatedCount(d), d.Bundle.RuntimeKinds, d.Bundle.RequiredKinds, d.Bundle.Memo))
	return hex.EncodeToString(sum[:16])
}

// generatedCount tells two copies of an object with a generateName from one.
func generatedCount(d *model.Desired) (n int) {
	for _, stored := range d.Contents {
		if stored.GetName() == "" {
			n++
		}
	}
	return n
}

// repairs reports whether the bundle is the last good one, and the only one tried since. A repair may take several runs.
func repairs(d *model.Desired) bool {
	good := d.Record.LastGood(d.Record.Next())
	if !d.DiffersFromLatest() {
		return true
	}
	return good != nil && !d.Uninstalls &&
		d.Record.Find(good.Number+1) != nil && // Otherwise the history has dropped some of what was tried.
		!slices.ContainsFunc(d.Record.Revisions, func(r record.Revision) bool { return r.Number >= good.Number && r.Digest != d.Digest })
}

// hookPhase runs no hooks for a mere repair.
func hookPhase(d *model.Desired) string {
	switch {
	case !d.RunsHooks, repairs(d):
		return ""
	case d.Operation == plan.OpInstall && helmInstalled(d):
		return string(plan.OpUpgrade) // Helm has run the install hooks.
	}
	return string(d.Operation)
}

// helmInstalled reports whether Helm has, or had until a takeover was killed, a release of the same name.
func helmInstalled(d *model.Desired) bool {
	for _, original := range d.Originals {
		// What is kept outlives the release that it names.
		if owner, _ := meta.HelmOwner(original); owner == d.Release && !meta.Keeps(original) && !meta.IsCRD(bundle.Object{Unstructured: original}.Ref()) {
			return true
		}
	}
	return d.HelmNamesake != nil
}
