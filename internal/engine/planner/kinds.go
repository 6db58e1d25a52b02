package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// definitions holds the bundle's CRD for each kind that it defines.
type definitions map[schema.GroupKind]*work.Item

func define(s *work.State) definitions {
	defined := definitions{}
	for _, ref := range slices.SortedFunc(maps.Keys(s.ByRef), bundle.Ref.Compare) {
		item := s.ByRef[ref]
		if item.Want.GroupVersionKind().Version != "v1" {
			continue // findKind leaves it pending, and it is refused as a removed API.
		}
		crd, err := crdschema.Parse(item.Want.Unstructured)
		if err != nil {
			s.Report(item.Finding(plan.Error, code.InvalidObject, err.Error(), "Correct the CRD"))
			continue
		}
		item.Target = crd
		kind := catalog.OfCRD(crd).GroupKind
		if other := defined[kind]; other != nil {
			s.Report(item.Finding(plan.Error, code.DuplicateConflict,
				fmt.Sprintf("defines the kind %s, and so does %s at %s", kind, other.Ref.Name, other.Origin()), "Keep one definition"))
		}
		defined[kind] = item
	}
	return defined
}

func (r *resolver) kindOf(ref bundle.Ref) (catalog.Kind, bool) {
	if provider := r.defined[ref.GroupKind()]; provider != nil {
		return catalog.OfCRD(provider.Target), true
	}
	kind, ok := r.Catalog.Kinds[ref.GroupKind()]
	return kind, ok
}

// findKind says how an item is read and written, or marks it pending.
func (r *resolver) findKind(item *work.Item) {
	gk := item.Ref.GroupKind()
	kind, known := r.kindOf(item.Ref)
	kind.GroupKind, kind.Versions = gk, r.Catalog.Kinds[gk].Versions
	item.Kind, item.Provider = kind, r.defined[gk]
	if !known && item.Entry != nil {
		item.Kind.Plural, item.Kind.Namespaced = item.Entry.Resource, item.Ref.Namespace != ""
	}
	switch {
	case item.Want != nil:
		item.Version = item.Want.GroupVersionKind().Version
	case item.Entry != nil && kind.Serves(item.Entry.Version):
		item.Version = item.Entry.Version
	default:
		item.Version = kind.Resource().Version
	}
	switch {
	case item.Want == nil:
	case item.Provider != nil:
		if defined := catalog.OfCRD(item.Provider.Target); !defined.Serves(item.Version) {
			f := item.Finding(plan.Error, code.UnknownKind, fmt.Sprintf("its CRD at %s does not serve the version %s", item.Provider.Origin(), item.Version),
				"Use one that it serves: "+strings.Join(defined.Versions, ", "))
			f.Origin = item.Want.OriginOf("apiVersion")
			r.Report(f)
			item.Pending = true
		}
	case !kind.Serves(item.Version):
		item.Pending = true
		if service := r.ByRef[bundle.Ref{Group: meta.Aggregation, Kind: "APIService", Name: item.Version + "." + gk.Group}]; service != nil && service.Want != nil {
			item.Provider = service
		}
	}
}
