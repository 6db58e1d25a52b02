// Package graph orders steps. A hard edge is always obeyed; a soft one gives way
// where it would close a cycle.
package graph

import (
	"slices"

	"dunnage.dev/dunnage/plan"
)

// Graph is a set of steps and what each waits for. Its results depend only on
// the order of the calls that built it.
type Graph struct {
	steps []*plan.Step
	index map[string]int
	edges []edge
	seen  map[[2]int]int // From the two ends to the place in edges.
	after [][]int        // The edges that have not given way, once sorted.
}

type edge struct {
	from, to int
	plan.Edge
	gaveWay func()
	// replaceable is set if the edges that gaveWay adds take this one's place.
	replaceable bool
	tried       bool
}

// New returns an empty graph.
func New() *Graph { return &Graph{index: map[string]int{}, seen: map[[2]int]int{}} }

// Add adds a step. Sort fills in its After.
func (g *Graph) Add(step *plan.Step) {
	g.index[step.ID] = len(g.steps)
	g.steps = append(g.steps, step)
}

// Has reports whether a step was added.
func (g *Graph) Has(id string) bool {
	_, ok := g.index[id]
	return ok
}

// IDs returns the steps that were added, in that order.
func (g *Graph) IDs() []string {
	ids := make([]string, len(g.steps))
	for i, step := range g.steps {
		ids[i] = step.ID
	}
	return ids
}

// Prerequisites returns the edges that each step has so far, by its ID. The soft ones may yet give way.
func (g *Graph) Prerequisites() map[string][]plan.Edge {
	edges := map[string][]plan.Edge{}
	for _, e := range g.edges {
		id := g.steps[e.from].ID
		edges[id] = append(edges[id], e.Edge)
	}
	return edges
}

// Hard makes a step wait for another. An edge to or from a step that does not
// exist is ignored, so that a rule need not ask what the bundle contains.
func (g *Graph) Hard(step, after, reason string) {
	g.link(step, plan.Edge{Step: after, Reason: reason}, nil)
}

// Soft is Hard for an edge that may give way. Earlier ones win over later ones.
func (g *Graph) Soft(step, after, reason string) { g.SoftOr(step, after, reason, nil) }

// SoftOr is Soft, and calls gaveWay if the edge does. That may add soft edges.
func (g *Graph) SoftOr(step, after, reason string, gaveWay func()) {
	g.link(step, plan.Edge{Step: after, Reason: reason, Soft: true}, gaveWay)
}

// SoftElse is Soft for an edge to a step that only joins others. If it gives way, split
// adds a soft edge to each of those, and they have the rank that this one had.
func (g *Graph) SoftElse(step, after, reason string, split func()) {
	known := len(g.edges)
	if g.SoftOr(step, after, reason, split); len(g.edges) > known {
		g.edges[known].replaceable = true
	}
}

func (g *Graph) link(step string, e plan.Edge, gaveWay func()) {
	from, ok := g.index[step]
	to, ok2 := g.index[e.Step]
	if !ok || !ok2 || from == to {
		return
	}
	if i, ok := g.seen[[2]int{from, to}]; ok {
		if g.edges[i].Soft && !e.Soft {
			g.edges[i].Edge = e
		}
		return
	}
	g.seen[[2]int{from, to}] = len(g.edges)
	g.edges = append(g.edges, edge{from: from, to: to, Edge: e, gaveWay: gaveWay})
}

// Link is one edge of a cycle.
type Link struct {
	Step   *plan.Step
	Reason string // Why it waits for the next.
}

// Sort settles the soft edges and returns the steps, each after those that it
// waits for. If hard edges form a cycle, it returns that instead.
func (g *Graph) Sort() ([]*plan.Step, []Link) {
	// Only an edge within a strongly connected component can be on a cycle, so
	// only those few need a search.
	component, known := g.components(), len(g.edges)
	g.after = make([][]int, len(g.steps))
	var doubtful []int
	for i, e := range g.edges {
		if component[e.from] == component[e.to] {
			doubtful = append(doubtful, i)
		} else {
			g.after[e.from] = append(g.after[e.from], i)
		}
	}
	for _, soft := range []bool{false, true} {
		for _, i := range doubtful {
			if g.edges[i].Soft != soft {
				continue
			}
			if cycle := g.try(i, component); cycle != nil && !soft {
				return nil, cycle
			}
		}
	}
	for i := known; i < len(g.edges); i++ {
		if !g.edges[i].tried {
			g.try(i, nil)
		}
	}
	return g.ordered(), nil
}

// try adds an edge unless it closes a cycle, which it returns.
func (g *Graph) try(i int, component []int) []Link {
	g.edges[i].tried = true
	e := g.edges[i]
	path, found := g.path(e.to, e.from, component, map[int]bool{})
	if !found {
		g.after[e.from] = append(g.after[e.from], i)
		return nil
	}
	known := len(g.edges)
	if e.gaveWay != nil {
		e.gaveWay()
	}
	for j, end := known, len(g.edges); e.replaceable && j < end; j++ {
		g.try(j, component)
	}
	path = append(path, Link{g.steps[e.from], e.Reason})
	slices.Reverse(path)
	return path
}

// path returns the way from one step to another, last link first.
func (g *Graph) path(from, to int, component []int, visited map[int]bool) ([]Link, bool) {
	if from == to {
		return nil, true
	}
	visited[from] = true
	for _, i := range g.after[from] {
		e := g.edges[i]
		outsideComponent := component != nil && component[e.to] != component[to]
		if visited[e.to] || outsideComponent {
			continue
		}
		if rest, ok := g.path(e.to, to, component, visited); ok {
			return append(rest, Link{g.steps[from], e.Reason}), true
		}
	}
	return nil, false
}

// ordered lists steps by the length of their longest chain of prerequisites,
// which is the order that they would start in if each took the same time.
func (g *Graph) ordered() []*plan.Step {
	depth := make([]int, len(g.steps))
	var measure func(int) int
	measure = func(n int) int {
		if depth[n] == 0 {
			depth[n] = 1
			slices.Sort(g.after[n])
			for _, i := range g.after[n] {
				depth[n] = max(depth[n], measure(g.edges[i].to)+1)
				g.steps[n].After = append(g.steps[n].After, g.edges[i].Edge)
			}
		}
		return depth[n]
	}
	for n := range g.steps {
		measure(n)
	}
	steps := slices.Clone(g.steps)
	slices.SortStableFunc(steps, func(a, b *plan.Step) int { return depth[g.index[a.ID]] - depth[g.index[b.ID]] })
	return steps
}
