package planner

import (
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/fields"
	"dunnage.dev/dunnage/internal/object/meta"
)

// omitNulls takes out of a custom resource the nulls that mean "absent". Only the CRD that it will have can tell which those are.
// Where that is not known, kube's Apply takes out the nulls that the server refuses.
func omitNulls(d *model.Decisions, item *model.Item) {
	if item.Desired == nil || !meta.IsCustomResource(item.Ref) {
		return
	}
	crd := d.Definition(item)
	if crd == nil {
		return
	}
	omit := func(form *model.DesiredObject) *model.DesiredObject {
		if !fields.HasNull(form.Object.Object) {
			return form
		}
		out := *form
		out.Unstructured = crdschema.WithoutNulls(crd, form.Unstructured)
		return &out
	}
	if !item.IsHook() {
		item.Desired = omit(item.Desired)
		return
	}
	hooks := make([]*model.DesiredObject, len(item.Hooks))
	for i, form := range item.Hooks {
		hooks[i] = omit(form)
	}
	item.Desired, item.Hooks = hooks[0], hooks
}
