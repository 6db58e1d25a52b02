package planner

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// StartsConverting reports whether a CRD's stored objects are to move to a version that no webhook converts them to yet.
func StartsConverting(crd *work.Item) bool {
	return crd.Route.Objects > 0 && meta.Converter(crd.Target) != nil &&
		meta.StorageVersion(crd.Route.Live) != meta.StorageVersion(crd.Target) && !convertsTo(crd.Route.Live, meta.StorageVersion(crd.Target))
}

// Retained returns a function that gives a view of a custom resource without the values that the run itself replaces or deletes.
// A conversion may drop those. It may not drop what someone else has set on one of the release's own objects.
func Retained(s *work.State, crd *meta.CRD) func(*unstructured.Unstructured) *unstructured.Unstructured {
	simulated := simulatesConversion(s, crd)
	return func(view *unstructured.Unstructured) *unstructured.Unstructured {
		empty := &unstructured.Unstructured{}
		empty.SetGroupVersionKind(view.GroupVersionKind())
		item := s.ByRef[bundle.Object{Unstructured: view}.Ref()]
		switch {
		case simulated, s.Removal.Going.Has(view.GetUID()):
			return empty
		case item == nil || item.Body == nil || !item.Action.Writes():
			return view
		}
		body := item.Body
		if body.GetAPIVersion() != view.GetAPIVersion() {
			body = empty
		}
		return fields.Predict(fields.Gathered(view, item.Action == plan.Adopt), body)
	}
}

// simulatesConversion reports whether a rehearsal only simulates a CRD's conversion webhook. What
// that loses says nothing of the real one, and the rehearsal reports the conversion as unchecked.
func simulatesConversion(s *work.State, crd *meta.CRD) bool {
	if s.Sandbox == nil || !s.Sandbox.Rehearsal {
		return false
	}
	service, _ := meta.ConverterService(crd)
	backends := s.Wanted.Backends(service)
	if len(backends) == 0 && s.Before != nil {
		backends = s.Before.Backends(service)
	}
	return !anyRuns(s, backends)
}
