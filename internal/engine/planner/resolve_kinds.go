package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// parseCRDs parses the bundle's CRDs, which are the only items so far.
func (r *resolver) parseCRDs() {
	r.Definitions = map[schema.GroupKind]*model.DesiredItem{}
	items := slices.SortedFunc(maps.Values(r.ByRef), func(a, b *model.DesiredItem) int { return a.Ref.Compare(b.Ref) })
	// findKind leaves a CRD of an older API pending, and it is refused as a removed API.
	items = slices.DeleteFunc(items, func(item *model.DesiredItem) bool { return item.Desired.GroupVersionKind().Version != "v1" })
	errs := inParallel(items, func(item *model.DesiredItem) (err error) {
		item.CRD, err = crdschema.Parse(item.Desired.Unstructured)
		return err
	})
	for i, item := range items {
		if errs[i] != nil {
			r.report(item.Finding(plan.Error, code.InvalidObject, errs[i].Error(), "Correct the CRD"))
			continue
		}
		kind := catalog.OfCRD(item.CRD).GroupKind
		if other := r.Definitions[kind]; other != nil {
			r.report(item.Finding(plan.Error, code.DuplicateConflict,
				fmt.Sprintf("defines the kind %s, and so does %s at %s", kind, other.Ref.Name, other.Origin()), "Keep one definition"))
		}
		r.Definitions[kind] = item
	}
}

// findKind says how an item is read and written, or marks it pending.
func (r *resolver) findKind(item *model.DesiredItem) {
	gk := item.Ref.GroupKind()
	kind, known := r.KindOf(gk)
	servedLater := kind.Versions
	kind.GroupKind, kind.Versions = gk, r.Catalog.Kinds[gk].Versions
	item.Kind, item.Provider = kind, r.Definitions[gk]
	if !known && item.Entry != nil {
		item.Kind.Plural, item.Kind.Namespaced = item.Entry.Resource, item.Ref.Namespace != ""
	}
	switch {
	case item.Desired != nil:
		item.Version = item.Desired.GroupVersionKind().Version
	case item.Entry != nil && kind.Serves(item.Entry.Version):
		item.Version = item.Entry.Version
	default:
		item.Version = kind.Resource().Version
	}
	switch {
	case item.Desired == nil:
		// A leaving item is read through whichever version is served.
	case item.Provider != nil:
		r.checkVersionIsDefined(item)
	case !slices.Contains(servedLater, item.Version):
		item.KindPending = true
		apiService := r.ByRef[bundle.Ref{Group: meta.Aggregation, Kind: "APIService", Name: item.Version + "." + gk.Group}]
		if apiService != nil && apiService.Desired != nil {
			item.Provider = apiService
		}
	}
}

// checkVersionIsDefined refuses a custom resource in a version that its CRD in the bundle does not serve.
func (r *resolver) checkVersionIsDefined(item *model.DesiredItem) {
	defined := catalog.OfCRD(item.Provider.CRD)
	if defined.Serves(item.Version) {
		return
	}
	summary := fmt.Sprintf("its CRD at %s does not serve the version %s", item.Provider.Origin(), item.Version)
	f := item.Finding(plan.Error, code.UnknownKind, summary, "Use one that it serves: "+strings.Join(defined.Versions, ", "))
	f.Origin = item.Desired.OriginOf("apiVersion")
	r.report(f)
	item.KindPending = true
}
