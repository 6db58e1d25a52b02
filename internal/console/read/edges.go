package read

import (
	"cmp"
	"slices"

	"dunnage.dev/dunnage/internal/console/view"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/plan"
)

// maxFan is the most edges that may replace a step which has no object.
const maxFan = 400

// edgesOf returns the order that a first install would give a release's objects, hooks apart.
func edgesOf(inspected *model.Decisions) []view.Edge {
	return collapse(planner.InstallOrder(inspected.Desired, inspected.CRDs).Shown().Steps)
}

// collapse turns the edges between steps into edges between objects. A step without an object, such as a
// barrier or a webhook check, is replaced by direct edges, unless there would be more than maxFan of them.
func collapse(steps []plan.Step) []view.Edge {
	waiters := map[string]int{}
	for _, step := range steps {
		for _, edge := range step.After {
			waiters[edge.Step]++
		}
	}
	edges, seen := []view.Edge{}, map[[2]view.Node]bool{}
	standsFor := map[string][]view.Node{}
	for _, step := range steps {
		var incoming []view.Edge
		node := view.Node{Ref: step.Ref, Title: step.Title}
		for _, edge := range step.After {
			for _, from := range standsFor[edge.Step] {
				incoming = append(incoming, view.Edge{From: from, To: node, Reason: edge.Reason, Soft: edge.Soft})
			}
		}
		in, out := len(incoming), waiters[step.ID]
		fewEdges := in*out <= maxFan || in == 1 || out == 1
		if step.Ref.Name == "" && in > 0 && fewEdges {
			for _, edge := range incoming {
				standsFor[step.ID] = append(standsFor[step.ID], edge.From)
			}
			continue
		}
		standsFor[step.ID] = []view.Node{node}
		for _, edge := range incoming {
			if pair := [2]view.Node{edge.From, edge.To}; edge.From != edge.To && !seen[pair] {
				seen[pair], edges = true, append(edges, edge)
			}
		}
	}
	slices.SortFunc(edges, func(a, b view.Edge) int {
		return cmp.Or(a.To.Ref.Compare(b.To.Ref), cmp.Compare(a.To.Title, b.To.Title),
			a.From.Ref.Compare(b.From.Ref), cmp.Compare(a.From.Title, b.From.Title))
	})
	return edges
}
