package check

import (
	"slices"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/plan"
)

// duplicates reports identical copies of an object, which the planner merges silently.
func duplicates(s *Subject) plan.Findings {
	conflicts := map[bundle.Ref]bool{}
	for _, f := range s.desired.Findings {
		conflicts[f.Ref] = conflicts[f.Ref] || f.Code == code.DuplicateConflict
	}
	var findings plan.Findings
	for _, stored := range s.desired.Contents {
		item := s.itemOf(stored.Ref())
		if item == nil || conflicts[item.Ref] {
			continue
		}
		kept := append([]*model.DesiredObject{item.Desired}, item.Hooks...)
		if slices.ContainsFunc(kept, func(desired *model.DesiredObject) bool { return desired.Given == stored.Unstructured }) {
			continue
		}
		first := kept[max(slices.IndexFunc(kept, func(desired *model.DesiredObject) bool { return desired.Digest == stored.Digest }), 0)]
		findings = append(findings, plan.Finding{
			Severity: plan.Warning, Code: code.Duplicate, Ref: item.Ref, Origin: stored.Origin,
			Summary: "is the same as the copy at " + first.Origin.String(),
			Hint:    "Keep one. Dunnage merges the two; kustomize refuses them, and Helm may",
		})
	}
	return findings
}

// itemOf finds an object by the reference that the bundle gave it, whose namespace may be missing or needless.
func (s *Subject) itemOf(ref bundle.Ref) *model.DesiredItem {
	for _, namespace := range []string{ref.Namespace, "", s.namespace} {
		if item := s.desired.ByRef[bundle.Ref{Group: ref.Group, Kind: ref.Kind, Namespace: namespace, Name: ref.Name}]; item != nil {
			return item
		}
	}
	return nil
}

func nameConflicts(s *Subject) plan.Findings {
	var crds []*model.DesiredItem
	for _, d := range s.crds {
		crds = append(crds, d.DesiredItem)
	}
	return planner.NameConflicts(s.desired, crds)
}
