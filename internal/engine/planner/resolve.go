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
	"dunnage.dev/dunnage/internal/object/provenance"
	"dunnage.dev/dunnage/internal/object/redact"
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
	r.addDesired(isNotCRD)
	r.addRecorded()
	r.addPrevious()
	if d.Recorded {
		r.addReleaseNamespace()
	} else {
		r.addUnrecorded()
	}
	d.Items = slices.SortedFunc(maps.Values(d.ByRef), func(a, b *model.DesiredItem) int { return a.Ref.Compare(b.Ref) })
	for _, item := range d.Items {
		r.findKind(item)
	}
	r.allowForDamage()
	d.Digest = digestOf(d)
	d.HookEvent = hookEventOf(d)
	r.keepTestLeftovers()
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
	case r.AppliesSource && len(r.Bundle.Objects) == 0 && !r.mayBeEmpty():
		f.Summary, f.Hint = "the bundle has no objects", "Check the source. To remove a release, use dunnage delete"
	case !r.OwnsCRDs && !slices.ContainsFunc(r.Bundle.Objects, isCRD):
		f.Summary, f.Hint = "the bundle has no CRDs", "Check the source. A chart may need a value to render them"
	default:
		return false
	}
	r.report(f)
	return true
}

// mayBeEmpty reports whether a bundle without objects is a chart that its values switch off, and would prune nothing.
func (r *resolver) mayBeEmpty() bool {
	wouldBePruned := func(entry record.Entry) bool { return entry.Ref != meta.NamespaceRef(r.Release.Namespace) }
	prunes := r.Record != nil && slices.ContainsFunc(r.Record.Inventory, wouldBePruned)
	return !prunes && provenance.Parse(r.Bundle.Memo).FromChart()
}

// inScope reports whether the run may touch an object.
func (r *resolver) inScope(ref bundle.Ref) bool {
	switch {
	case r.SkipCRDs:
		return !meta.IsCRD(ref)
	case r.OnlyCRDs:
		crd := r.ByRef[meta.CRDRef(r.Catalog.Kinds[ref.GroupKind()].CRDName())]
		goesWithCRD := r.Uninstalls && crd != nil // A custom resource cannot outlive its CRD.
		goesWithRecord := r.EndsRelease && ref == meta.NamespaceRef(r.Release.Namespace)
		return meta.IsCRD(ref) || goesWithCRD || goesWithRecord
	}
	return true
}

// addCRDs comes first, since a CRD says whether its custom resources have a namespace.
func (r *resolver) addCRDs() {
	r.addDesired(meta.IsCRD)
	for ref, original := range r.Originals {
		// An adopted CRD's old form becomes its desired form, so that rolling back gets the same checks as any other change to a CRD.
		if meta.IsCRD(ref) && r.ByRef[ref] == nil && r.inScope(ref) {
			r.item(ref).Desired = outsideBundle(fields.Clean(original))
			r.item(ref).Reverts = true
		}
	}
	r.parseCRDs()
}

func isNotCRD(ref bundle.Ref) bool { return !meta.IsCRD(ref) }

func (r *resolver) addDesired(selected func(bundle.Ref) bool) {
	for _, object := range r.Bundle.Objects {
		if !r.wellFormed(object, selected) || !r.inScope(object.Ref()) {
			continue
		}
		if desired := r.prepare(object); desired != nil {
			r.Contents = append(r.Contents, model.Stored{Object: object, Digest: desired.Digest})
			r.addToItem(desired)
		}
	}
}

// item returns the item for a reference, and creates it if need be.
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
		// If the kind was not registered when the entry was written, it was a guess whether the object has a namespace.
		entry.Ref = r.Place(entry.Ref)
		r.item(entry.Ref).Entry = &entry
	}
	for _, item := range r.ByRef {
		item.LeftAlone = item.Desired == nil && !r.inScope(item.Ref)
	}
}

// addPrevious carries the objects that are outside a scoped run over to the new revision, and finds the hooks of a delete.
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
		if desired := r.prepare(object); desired != nil {
			r.addToItem(desired)
			r.ByRef[desired.Ref()].Desired = nil // The hook runs, and then leaves like every other object.
		}
	}
}

// addUnrecorded gives each object of the source an entry, for a run that removes objects which no record lists.
func (r *resolver) addUnrecorded() {
	if r.Previous == nil {
		return
	}
	// CRDs come first, since the scope of a run depends on them.
	for _, selected := range []func(bundle.Ref) bool{meta.IsCRD, isNotCRD} {
		for _, object := range r.Previous.Objects {
			if r.wellFormed(object, selected) && object.GetName() != "" {
				item := r.item(r.Place(object.Ref()))
				item.Entry = &record.Entry{Ref: item.Ref, Version: object.GroupVersionKind().Version}
				item.LeftAlone = !r.inScope(item.Ref)
			}
		}
	}
}

// addReleaseNamespace makes the namespace of the record an item of the release where the
// release has to create it, and keeps it from being pruned while the record needs it.
func (r *resolver) addReleaseNamespace() {
	ref := meta.NamespaceRef(r.Release.Namespace)
	live, read := r.Namespace, r.NamespaceRead
	if expected, changes := r.Expected.Namespace(ref.Name); changes {
		live, read = expected, true
	}
	missing := read && live == nil
	// A run that was killed may have left the namespace and no record.
	leftByKilledRun := live != nil && r.Record == nil && model.MarkedBy(r.Release, ref, live)
	item := r.ByRef[ref]
	switch {
	case item != nil:
		item.LeftAlone = item.Desired == nil && !r.EndsRelease
	case r.EndsRelease:
		if leftByKilledRun {
			r.item(ref).Entry = &record.Entry{Ref: ref, Version: "v1", UID: live.GetUID()}
		}
	case missing || leftByKilledRun:
		r.item(ref).Desired = outsideBundle(r.namespaceForRecord(ref))
	}
}

func digestOf(d *model.Desired) string {
	digests := make([]string, len(d.Contents))
	for i, stored := range d.Contents {
		digests[i] = stored.Digest
	}
	slices.Sort(digests)
	b := d.Bundle
	sum := sha256.Sum256(fmt.Append(nil, slices.Compact(digests), generatedCount(d), b.RuntimeKinds, b.RequiredKinds, b.Memo))
	return hex.EncodeToString(sum[:16])
}

// generatedCount counts the objects with a generateName. Two identical ones make two objects, so the digest must tell that from one.
func generatedCount(d *model.Desired) (n int) {
	for _, stored := range d.Contents {
		if stored.GetName() == "" {
			n++
		}
	}
	return n
}

// secretsOf returns what is known of secrets before any live object is read.
func secretsOf(request model.Request) *redact.Redactor {
	secrets := redact.New()
	secrets.Merge(request.Secrets)
	for _, b := range []*bundle.Bundle{request.Bundle, request.Previous, request.LastGood} {
		secrets.AddBundle(b)
	}
	secrets.Add(slices.Collect(maps.Values(request.Originals))...)
	secrets.Add(slices.Collect(maps.Values(request.BeforeFailedRuns))...)
	return secrets
}

// outsideBundle returns a desired object that the run needs, and that the bundle does not have. No revision stores it.
func outsideBundle(object *unstructured.Unstructured) *model.DesiredObject {
	return &model.DesiredObject{Object: bundle.Object{Unstructured: object}, Given: object}
}
