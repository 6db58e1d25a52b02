package engine

import (
	"dunnage.dev/dunnage/bundle"
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/effects"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/object/rbac"
	"dunnage.dev/dunnage/internal/object/redact"
	"dunnage.dev/dunnage/plan"
)

// Summarize returns the summary of the differences that Compare has found between a bundle and the bundle to. It reads
// nothing, since today's cluster says little of an earlier revision: a role outside the release is unread.
func (r *Release) Summarize(differences []Difference, to *bundle.Bundle, served *catalog.Catalog, secrets *redact.Redactor) *plan.Effects {
	var objects []effects.Object
	var deletions []plan.Deletion
	unchanged := r.objectsOf(to, served)
	for _, d := range differences {
		delete(unchanged, d.Ref)
		o := effects.Object{Ref: d.Ref, Action: d.Action, Before: d.before, After: d.after}
		switch {
		case d.Action == plan.Delete:
			deletions = append(deletions, plan.Deletion{Action: plan.Delete, Ref: d.Ref})
		case d.Action == plan.Update && meta.IsCRD(d.Ref):
			old, oldErr := crdschema.Parse(d.before)
			current, err := crdschema.Parse(d.after)
			if err == nil && oldErr == nil {
				o.Schema = crdschema.Compare(old, current).Changes
			}
		case d.Action == plan.Update:
			o.Changes = fields.Show(fields.Diff(d.before, d.after), secrets)
		}
		objects = append(objects, o)
	}
	for ref, object := range unchanged {
		objects = append(objects, effects.Object{Ref: ref, Action: plan.None, Before: object, After: object})
	}
	summary := effects.Of(objects, rbac.Cluster{}, secrets)
	summary.Deletions = deletions
	return summary
}
