package drawing

import (
	"strconv"

	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// DrawReleases draws each release to the right of those that it needs. It returns nil if there are more than MaxBoxes.
func DrawReleases(graph *view.Graph) *Drawing {
	if len(graph.Releases.Releases) > MaxBoxes {
		return nil
	}
	nodeOf := func(release plan.Release) view.Node { return view.Node{Title: release.String()} }
	d, boxes := &Drawing{}, map[view.Node]*Box{}
	for i, row := range graph.Releases.Releases {
		box := &Box{
			Node: nodeOf(row.Release), ID: "box-" + strconv.Itoa(i), Release: row.Release, Health: row.Health,
			Caption: cut(row.Release.Namespace, 30), Name: cut(row.Release.Name, 26),
		}
		boxes[box.Node], d.Boxes = box, append(d.Boxes, box)
	}
	var edges []view.Edge
	for _, need := range graph.Needs {
		edge := view.Edge{From: nodeOf(need.On), To: nodeOf(need.Release), Reason: provided(need), Soft: need.Soft}
		if boxes[edge.From] != nil && boxes[edge.To] != nil { // The needs may be a moment older than the list.
			edges = append(edges, edge)
		}
	}
	d.connect(edges, func(node view.Node) *Box { return boxes[node] })
	d.layOut()
	return d
}

// provided names what is needed, briefly enough for a line.
func provided(need view.Need) string {
	switch {
	case need.Object.Kind == "", meta.IsCRD(need.Object):
		return "CRD"
	case meta.Is(need.Object, "admissionregistration.k8s.io", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"):
		return "webhook"
	}
	return need.Object.Kind
}
