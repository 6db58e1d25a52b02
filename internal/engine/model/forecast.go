package model

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// Forecast tells how a run will leave custom resources. A scan and a conversion's round trip judge them
// in that form, and not as they are now: a field that the run itself removes is no reason to refuse it.
type Forecast struct {
	items   map[bundle.Ref]*Item
	deleted sets.Set[types.UID]
	// reapplied are the source's own objects, which another installer applies between the two phases of "crds apply".
	reapplied sets.Set[bundle.Ref]
	// rewritten has the custom resources of other releases, as those will write them first. Nil means that one will be deleted.
	rewritten map[bundle.Ref]*unstructured.Unstructured
	// neverServed reports whether it is certain that no real program answers at a Service.
	neverServed func(service bundle.Ref) bool
}

// Forecast returns the forecast for the decisions as they stand.
func (d *Decisions) Forecast() Forecast {
	f := Forecast{items: d.ByRef, deleted: d.Removal.Deleted, reapplied: sets.New[bundle.Ref](), rewritten: d.Expected.Rewritten}
	if d.OnlyWidens {
		for _, object := range d.Bundle.Objects {
			f.reapplied.Insert(d.Place(object.Ref()))
		}
	}
	runtime, after, before := d.Runtime, d.TopologyAfter, d.TopologyBefore
	f.neverServed = func(service bundle.Ref) bool {
		backends := after.Backends(service)
		if len(backends) == 0 && before != nil {
			backends = before.Backends(service)
		}
		return runtime.NeverRuns(backends)
	}
	return f
}

// Deletes reports whether the run deletes an object.
func (f Forecast) Deletes(uid types.UID) bool { return f.deleted.Has(uid) }

// rewriteOf returns what the run, or another release before it, applies to an object. It returns nil if neither does.
func (f Forecast) rewriteOf(ref bundle.Ref) (body *unstructured.Unstructured, adopts bool) {
	item := f.items[ref]
	switch {
	case item == nil:
		return f.rewritten[ref], false
	case !item.Action.Writes():
		return nil, false
	}
	return item.Body, item.Action == plan.Adopt
}

func (f Forecast) isPrunedByOthers(ref bundle.Ref) bool {
	body, changes := f.rewritten[ref]
	return changes && body == nil
}

// Projection returns a function that gives one of a CRD's stored objects as the run will leave it, or nil if it need not be judged.
func (f Forecast) Projection(crd *Item) func(*unstructured.Unstructured) *unstructured.Unstructured {
	kind := catalog.OfCRD(crd.FinalCRD)
	converts := meta.ConversionWebhook(crd.Upgrade.Live) != nil || meta.ConversionWebhook(crd.FinalCRD) != nil
	onlyWidens := len(crd.Upgrade.Stages) == 1
	return func(object *unstructured.Unstructured) *unstructured.Unstructured {
		ref := bundle.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
		item := f.items[ref]
		body, adopts := f.rewriteOf(ref)
		restores := item != nil && item.Action == plan.Restore
		switch {
		case f.Deletes(object.GetUID()), f.isPrunedByOthers(ref), onlyWidens && f.reapplied.Has(ref):
			return nil
		case restores && item.Original.GetAPIVersion() == object.GetAPIVersion():
			return item.Original
		case body == nil:
			return object
		case converts && body.GetAPIVersion() != object.GetAPIVersion():
			return nil // Only the webhook knows what the write makes of this version. The last scan will see it.
		}
		projected := fields.Predict(fields.WithUpgradedManagedFields(object, adopts), body)
		projected.SetAPIVersion(object.GetAPIVersion())
		return projected
	}
}

// Retained returns a function that gives a view of a custom resource without the values that the run itself replaces or deletes.
// A conversion may drop those. It may not drop what someone else has set on one of the release's own objects.
func (f Forecast) Retained(crd *meta.CRD) func(*unstructured.Unstructured) *unstructured.Unstructured {
	// If no real program is behind the conversion webhook, a field that it loses says nothing about the real webhook.
	service, _ := meta.ConversionService(crd)
	provesNothing := f.neverServed(service)
	return func(view *unstructured.Unstructured) *unstructured.Unstructured {
		empty := &unstructured.Unstructured{}
		empty.SetGroupVersionKind(view.GroupVersionKind())
		ref := bundle.Object{Unstructured: view}.Ref()
		body, adopts := f.rewriteOf(ref)
		switch {
		case provesNothing, f.Deletes(view.GetUID()), f.isPrunedByOthers(ref):
			return empty
		case body == nil:
			return view
		}
		if body.GetAPIVersion() != view.GetAPIVersion() {
			body = empty
		}
		return fields.Predict(fields.WithUpgradedManagedFields(view, adopts), body)
	}
}
