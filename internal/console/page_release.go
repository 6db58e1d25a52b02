package console

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/console/drawing"
	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/plan"
)

// releaseParts is the graph and the table on a release's page.
type releaseParts struct {
	*drawing.Drawing
	Grouped, MayUngroup bool
	// Rows are one page of the objects of the chosen kind that match the search, the worst first.
	Rows  []objectRow
	Pager pager
}

type objectRow struct {
	plan.ObjectStatus
	// After has the object's edges by reason.
	After map[string][]view.Node
}

// Parts draws a release, and picks the objects to list.
func (p page) Parts(release *view.Release) releaseParts {
	parts := releaseParts{MayUngroup: release.Total <= drawing.MaxBoxes}
	groupedByDefault := p.Param("group") == "" && release.Total > drawing.Large
	parts.Grouped = !parts.MayUngroup || groupedByDefault || p.Param("group") == "kind"
	kind := schema.ParseGroupKind(p.Param("kind"))
	parts.Drawing = drawing.Draw(release, parts.Grouped, kind)

	objects := slices.Clone(release.Objects)
	if !kind.Empty() {
		objects = slices.DeleteFunc(objects, func(o plan.ObjectStatus) bool { return o.Ref.GroupKind() != kind })
	}
	wanted := view.Matcher(p.Param("q"))
	objects = slices.DeleteFunc(objects, func(o plan.ObjectStatus) bool {
		return !wanted(strings.ToLower(fmt.Sprintln(o.Ref, o.Ref.Group, o.Health, o.Message)))
	})
	slices.SortStableFunc(objects, func(a, b plan.ObjectStatus) int { return health.Badness(b.Health) - health.Badness(a.Health) })
	listed := pageOf(p, objects)
	after := map[bundle.Ref]map[string][]view.Node{}
	for _, object := range listed.Rows {
		after[object.Ref] = map[string][]view.Node{}
		parts.Rows = append(parts.Rows, objectRow{object, after[object.Ref]})
	}
	for _, edge := range release.Edges {
		if reasons := after[edge.To.Ref]; reasons != nil {
			reasons[edge.Reason] = append(reasons[edge.Reason], edge.From)
		}
	}
	parts.Pager = listed.Pager
	return parts
}

// Differences returns the requested page of a history's differences.
func (p page) Differences(h *view.History) paged[view.Difference] { return pageOf(p, h.Differences) }

// affectedRow is an object that a finding is about.
type affectedRow struct {
	Ref     bundle.Ref
	Finding *plan.Finding
}

// Affected returns the requested page of the objects that a removal's findings name, and that match the search.
func (p page) Affected(removal *view.Removal) paged[affectedRow] {
	var rows []affectedRow
	wanted := view.Matcher(p.Param("q"))
	for i, finding := range removal.Findings {
		for _, ref := range finding.Affected {
			if wanted(strings.ToLower(fmt.Sprintln(ref, ref.Group, finding.Code, finding.Ref.Name))) {
				rows = append(rows, affectedRow{ref, &removal.Findings[i]})
			}
		}
	}
	return pageOf(p, rows)
}
