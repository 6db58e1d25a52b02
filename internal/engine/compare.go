package engine

import (
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// Difference is one object that differs between two bundles. Its form is nil in a bundle that lacks it.
type Difference struct {
	Ref bundle.Ref
	// Action is create, update or delete.
	Action        plan.Action
	before, after *unstructured.Unstructured
}

// Compare returns the objects that differ between two bundles of the release, in the order of their references.
func (r *Release) Compare(from, to *bundle.Bundle, served *catalog.Catalog) (differences []Difference) {
	before, after := r.objectsOf(from, served), r.objectsOf(to, served)
	all := maps.Clone(before)
	maps.Copy(all, after)
	for _, ref := range slices.SortedFunc(maps.Keys(all), bundle.Ref.Compare) {
		d := Difference{Ref: ref, Action: plan.Update, before: before[ref], after: after[ref]}
		switch {
		case d.before == nil:
			d.Action = plan.Create
		case d.after == nil:
			d.Action = plan.Delete
		case reflect.DeepEqual(d.before.Object, d.after.Object):
			continue
		}
		differences = append(differences, d)
	}
	return differences
}

// objectsOf returns a bundle's objects as they are sent, each in its namespace.
func (r *Release) objectsOf(b *bundle.Bundle, served *catalog.Catalog) map[bundle.Ref]*unstructured.Unstructured {
	objects := map[bundle.Ref]*unstructured.Unstructured{}
	for _, item := range planner.ResolveBundle(b, r.name, served).Items {
		if item.Desired != nil {
			objects[item.Ref] = item.Desired.Unstructured
		}
	}
	return objects
}

// Changes returns the fields that an update changes. A CRD's spec is described in notes instead.
func (d Difference) Changes(secrets *redact.Redactor) (changes []fields.Change, notes []string) {
	if d.Action != plan.Update {
		return nil, nil
	}
	before, after := d.before, d.after
	if meta.IsCRD(d.Ref) {
		old, oldErr := crdschema.Parse(before)
		current, err := crdschema.Parse(after)
		if err == nil && oldErr == nil {
			notes = secrets.Lines(schemaNotes(old, current))
			before, after = fields.Clean(before), fields.Clean(after)
			before.Object["spec"], after.Object["spec"] = nil, nil
		}
	}
	changes = fields.Diff(before, after)
	if len(changes)+len(notes) == 0 {
		notes = []string{"the two differ only in notation"}
	}
	return changes, notes
}

func schemaNotes(old, current *meta.CRD) (notes []string) {
	for _, change := range crdschema.Compare(old, current).Changes {
		if change.Version != "" && !change.WholeVersion {
			change.Text = change.Version + ": " + change.Text
		}
		notes = append(notes, change.Text)
	}
	return notes
}

// Patch returns the unified diff of the object's YAML. It is empty if only hidden values differ.
func (d Difference) Patch(secrets *redact.Redactor) string {
	shown := func(object *unstructured.Unstructured) map[string]any {
		if object == nil {
			return nil
		}
		return secrets.Object(object).Object
	}
	return PatchOf(shown(d.before), shown(d.after))
}

// PatchOf returns the hunks of the unified diff of two trees, written as YAML.
func PatchOf(before, after map[string]any) string {
	text := func(tree map[string]any) string {
		if len(tree) == 0 {
			return ""
		}
		encoded, _ := yaml.Marshal(tree) // It came from JSON.
		return string(encoded)
	}
	return fields.Hunks(text(before), text(after))
}
