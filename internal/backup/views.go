package backup

import (
	"context"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/crd/conversion"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/writer"
	"dunnage.dev/dunnage/internal/object/meta"
)

// agree reports whether the views are of one object at one moment.
func (all Views) agree() bool {
	return !slices.ContainsFunc(all, func(view *unstructured.Unstructured) bool {
		return view == nil || view.GetUID() != all[0].GetUID() || view.GetResourceVersion() != all[0].GetResourceVersion()
	})
}

// Ref returns the object's identity.
func (all Views) Ref() bundle.Ref { return bundle.Object{Unstructured: all[0]}.Ref() }

// arrange returns the views of an object as they are saved. Behind a webhook, all are
// kept. The storage version's comes first, unless another has a value that the webhook loses.
func (r reader) arrange(ctx context.Context, all Views) Views {
	if len(all) == 1 {
		return all
	}
	if r.converter == nil {
		return condense(all)
	}
	for i, view := range all[1:] {
		if len(r.converter.only(view, all[0])) == 0 {
			continue
		}
		// Where the round trip cannot be made, as by a user who may only read, Fullest still compares the views.
		lost, err := r.writer.LostInConversion(ctx, all[0], all[0].GroupVersionKind().Version)
		if err == nil && !writer.OnlyStatus(lost) {
			return slices.Concat(Views{view}, all[:i+1], all[i+2:])
		}
	}
	return all
}

// condense keeps one view where that is enough. Without a webhook, each view is
// the stored object less the fields that its version lacks, so their union is
// the object, and the first version that shows all of it is the view to keep.
func condense(all Views) Views {
	whole := all[0].Object
	for _, view := range all[1:] {
		whole, _ = crdschema.Overlay(whole, view.Object).(map[string]any)
	}
	for _, view := range all {
		whole["apiVersion"] = view.GetAPIVersion()
		if reflect.DeepEqual(whole, view.Object) {
			return Views{view}
		}
	}
	whole["apiVersion"] = all[0].GetAPIVersion()
	return Views{{Object: whole}}
}

// Converter compares the views that a CRD's conversion webhook gave of an object. It is nil for a CRD with no webhook.
type Converter struct {
	storage string
	schemas conversion.Schemas
}

// ConverterOf returns the Converter of a CRD, which may be nil.
func ConverterOf(crd *meta.CRD) *Converter {
	if meta.ConversionWebhook(crd) == nil {
		return nil
	}
	return &Converter{storage: meta.StorageVersion(crd), schemas: conversion.SchemasOf(crd)}
}

// only names the fields outside the status whose values one view has, and another has not.
func (c *Converter) only(view, other *unstructured.Unstructured) []string {
	return slices.DeleteFunc(c.schemas.Unmatched(view, other), crdschema.InStatus)
}

// Lacks names the fields of one saved view that another is known to lack. A value that is in one view alone may only have been
// translated. So it counts if the round trip lost it when the backup was made, or if the other view has nothing in its place.
func (c *Converter) Lacks(all Views, view, other *unstructured.Unstructured) []string {
	if c == nil {
		return nil
	}
	lostInRoundTrip := view == all[0] && slices.ContainsFunc(all[1:], func(later *unstructured.Unstructured) bool {
		return later.GroupVersionKind().Version == c.storage
	})
	if lostInRoundTrip {
		return c.only(view, other)
	}
	// A value in a version that nobody has written through is one that the webhook has filled in.
	entries := view.GetManagedFields()
	written := slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.APIVersion == view.GetAPIVersion() })
	if !written || len(c.only(other, view)) > 0 {
		return nil
	}
	return c.only(view, other)
}

// Fullest returns the views with the one that has the most of the object first.
func (c *Converter) Fullest(all Views) Views {
	for i, view := range all {
		if i > 0 && len(c.Lacks(all, view, all[0])) > 0 {
			return slices.Concat(Views{view}, all[:i], all[i+1:])
		}
	}
	return all
}
