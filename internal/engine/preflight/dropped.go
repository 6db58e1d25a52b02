package preflight

import (
	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// droppedFields warns of the fields of a custom resource that the server takes and then prunes. No dry run objects to them.
func (v *validator) droppedFields(w write) (findings plan.Findings) {
	crd := v.Definition(w.Item)
	if crd == nil {
		return nil
	}
	paths := crdschema.DroppedByApply(crd, w.body)
	for _, path := range paths[:min(len(paths), maxProblems)] {
		f := w.Finding(plan.Warning, code.FieldDropped, w.shorten(path+": the server drops it, since the CRD has no such field"),
			"Remove the field, or add it to the CRD")
		f.Field, f.Origin = path, w.desired.OriginOf(path)
		findings = append(findings, f)
	}
	return findings
}
