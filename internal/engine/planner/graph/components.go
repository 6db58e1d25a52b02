package graph

// components numbers the strongly connected components of all edges, soft ones
// included, by Kosaraju's algorithm.
func (g *Graph) components() []int {
	forward, backward := make([][]int, len(g.steps)), make([][]int, len(g.steps))
	for _, e := range g.edges {
		forward[e.from] = append(forward[e.from], e.to)
		backward[e.to] = append(backward[e.to], e.from)
	}
	var finished []int
	visited := make([]bool, len(g.steps))
	for n := range g.steps {
		visit(n, forward, visited, func(n int) { finished = append(finished, n) })
	}
	clear(visited)
	component := make([]int, len(g.steps))
	for i := len(finished) - 1; i >= 0; i-- {
		visit(finished[i], backward, visited, func(n int) { component[n] = i })
	}
	return component
}

func visit(n int, next [][]int, visited []bool, finish func(int)) {
	if visited[n] {
		return
	}
	visited[n] = true
	for _, m := range next[n] {
		visit(m, next, visited, finish)
	}
	finish(n)
}
