package backup

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crdcheck"
)

// agree reports whether the views are of one object at one moment.
func (all views) agree() bool {
	return !slices.ContainsFunc(all, func(view *unstructured.Unstructured) bool {
		return view == nil || view.GetUID() != all[0].GetUID() || view.GetResourceVersion() != all[0].GetResourceVersion()
	})
}

func (all views) ref() bundle.Ref { return bundle.Object{Unstructured: all[0]}.Ref() }

// condense keeps one view where that is enough. Without a webhook, each view is
// the stored object less the fields that its version lacks, so their union is
// the object, and the first version that shows all of it can hold it.
func (r reader) condense(all views) views {
	if r.converts || len(all) == 1 {
		return all
	}
	whole := all[0].Object
	for _, view := range all[1:] {
		whole, _ = crdcheck.Overlay(whole, view.Object).(map[string]any)
	}
	for _, view := range all {
		whole["apiVersion"] = view.GetAPIVersion()
		if reflect.DeepEqual(whole, view.Object) {
			return views{view}
		}
	}
	whole["apiVersion"] = all[0].GetAPIVersion()
	return views{{Object: whole}}
}
