package restore

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/backup"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/object/meta"
)

// fit is one view of an object, with the fields that the destination's CRD would prune or refuse.
type fit struct {
	// object is nil if no view is of a served version.
	object *unstructured.Unstructured
	// pruned leaves out prunedStatus, which a controller can work out again.
	pruned, prunedStatus, invalid []string
}

func (f fit) whole() bool {
	return f.object != nil && len(f.pruned)+len(f.prunedStatus)+len(f.invalid) == 0
}

// choose returns the first view that fits, or else the first that is served.
// A view does not fit if it lacks a value that was saved in another version.
func (d *destination) choose(ctx context.Context, all backup.Views) (fit, error) {
	var first fit
	ranked := d.converter.Fullest(all)
	for _, view := range d.candidates(ranked) {
		f, err := d.judge(ctx, view)
		f.pruned = append(f.pruned, d.converter.Lacks(all, ranked[0], view)...)
		if err != nil || f.whole() {
			return f, err
		}
		if first.object == nil {
			first = f
		}
	}
	return first, nil
}

// candidates returns the views through which the object could be written.
func (d *destination) candidates(all backup.Views) backup.Views {
	served := slices.DeleteFunc(slices.Clone(all), func(view *unstructured.Unstructured) bool {
		return !d.kind.Serves(view.GroupVersionKind().Version)
	})
	// Without a webhook, the server itself converted by changing the apiVersion.
	if d.saved != nil && meta.ConversionWebhook(d.saved) == nil && meta.ConversionWebhook(d.crd) == nil {
		for _, version := range d.kind.Versions {
			if meta.Version(d.saved, version) != nil && version != all[0].GroupVersionKind().Version {
				served = append(served, d.relabel(all[0], version))
			}
		}
	}
	return served
}

func (d *destination) relabel(object *unstructured.Unstructured, version string) *unstructured.Unstructured {
	other := &unstructured.Unstructured{Object: maps.Clone(object.Object)}
	other.SetAPIVersion(d.kind.At(version).GroupVersion().String())
	return other
}

func (d *destination) judge(ctx context.Context, view *unstructured.Unstructured) (fit, error) {
	f := fit{object: view}
	if d.crd == nil {
		return f, nil
	}
	problems, err := d.validator.Validate(ctx, backup.Portable(view), nil)
	// Without a conversion webhook, the storage version prunes whatever is written through another.
	storage := meta.StorageVersion(d.crd)
	if err == nil && meta.ConversionWebhook(d.crd) == nil && storage != view.GroupVersionKind().Version {
		var stored []crdschema.Problem
		stored, err = d.validator.Validate(ctx, backup.Portable(d.relabel(view, storage)), nil)
		for _, problem := range stored {
			if problem.Unknown && !slices.Contains(problems, problem) {
				problems = append(problems, problem)
			}
		}
	}
	for _, p := range problems {
		switch {
		case !p.Unknown:
			f.invalid = append(f.invalid, p.String())
		case crdschema.InStatus(p.Field):
			f.prunedStatus = append(f.prunedStatus, p.Field)
		default:
			f.pruned = append(f.pruned, p.Field)
		}
	}
	return f, err
}
