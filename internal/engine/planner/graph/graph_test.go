package graph_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"dunnage.dev/dunnage/internal/crd/schema/crdtest"
	"dunnage.dev/dunnage/internal/engine/planner/graph"
	"dunnage.dev/dunnage/plan"
)

func withSteps(ids ...string) *graph.Graph {
	g := graph.New()
	for _, id := range ids {
		g.Add(&plan.Step{ID: id})
	}
	return g
}

// show writes a hard edge as "b>a(reason)" and a soft one as "b~a(reason)".
func show(steps []*plan.Step) string {
	var words []string
	for _, step := range steps {
		word := step.ID
		for _, e := range step.After {
			word += fmt.Sprintf("%s%s(%s)", map[bool]string{false: ">", true: "~"}[e.Soft], e.Step, e.Reason)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func TestSort(t *testing.T) {
	for name, c := range map[string]struct {
		link func(*graph.Graph)
		want string
	}{
		"no edges keep the order":       {func(*graph.Graph) {}, "a b c"},
		"a step follows its depth":      {func(g *graph.Graph) { g.Hard("a", "c", "1") }, "b c a>c(1)"},
		"unknown steps are ignored":     {func(g *graph.Graph) { g.Hard("a", "", "1"); g.Soft("x", "a", "2") }, "a b c"},
		"no step waits for itself":      {func(g *graph.Graph) { g.Hard("a", "a", "1") }, "a b c"},
		"the first reason stays":        {func(g *graph.Graph) { g.Hard("a", "b", "1"); g.Hard("a", "b", "2") }, "b c a>b(1)"},
		"a hard edge replaces a soft":   {func(g *graph.Graph) { g.Soft("a", "b", "1"); g.Hard("a", "b", "2") }, "b c a>b(2)"},
		"a soft edge leaves a hard":     {func(g *graph.Graph) { g.Hard("a", "b", "1"); g.Soft("a", "b", "2") }, "b c a>b(1)"},
		"a later hard edge wins":        {func(g *graph.Graph) { g.Soft("a", "b", "1"); g.Hard("b", "a", "2") }, "a c b>a(2)"},
		"the earlier of two soft edges": {func(g *graph.Graph) { g.Soft("a", "b", "1"); g.Soft("b", "a", "2") }, "b c a~b(1)"},
		"an edge that holds has no fallback": {func(g *graph.Graph) {
			g.SoftOr("a", "b", "1", func() { g.Soft("c", "a", "2") })
		}, "b c a~b(1)"},
		"an edge that gives way has its fallback": {func(g *graph.Graph) {
			g.Hard("b", "a", "1")
			g.SoftOr("a", "b", "2", func() { g.Soft("c", "b", "3") })
		}, "a b>a(1) c~b(3)"},
		"a fallback gives way too": {func(g *graph.Graph) {
			g.Hard("b", "a", "1")
			g.Hard("c", "b", "2")
			g.SoftOr("a", "b", "3", func() { g.Soft("a", "c", "4") })
		}, "a b>a(1) c>b(2)"},
	} {
		t.Run(name, func(t *testing.T) {
			g := withSteps("a", "b", "c")
			c.link(g)
			if steps, cycle := g.Sort(); cycle != nil || show(steps) != c.want {
				t.Errorf("got %q and the cycle %v, want %q", show(steps), cycle, c.want)
			}
		})
	}
}

// arc is a step, and the one that it waits for.
type arc [2]string

// reaches is a plain search, to judge the graph's own by.
func reaches(arcs []arc, from, to string) bool {
	seen := []string{from}
	for i := 0; i < len(seen); i++ {
		for _, a := range arcs {
			if a[0] == seen[i] && !slices.Contains(seen, a[1]) {
				seen = append(seen, a[1])
			}
		}
	}
	return slices.Contains(seen, to)
}

func TestASoftEdgeGivesWayOnlyToACycleAndTheOrderIsValid(t *testing.T) {
	var sorted, refused, gaveWay int
	crdtest.Check(t, 500, func(t *rapid.T) {
		ids := strings.Split("abcdefgh", "")
		g := withSteps(ids...)
		anArc := rapid.Custom(func(t *rapid.T) arc { return arc(rapid.Permutation(ids).Draw(t, "ends")) })
		var hard, soft, yielded []arc
		for _, a := range rapid.SliceOfNDistinct(anArc, 8, 24, rapid.ID).Draw(t, "arcs") {
			if rapid.IntRange(0, 2).Draw(t, "kind") == 0 {
				hard = append(hard, a)
				g.Hard(a[0], a[1], a[0]+a[1])
			} else {
				soft = append(soft, a)
				g.SoftOr(a[0], a[1], a[0]+a[1], func() { yielded = append(yielded, a) })
			}
		}
		steps, cycle := g.Sort()
		if cyclic := slices.ContainsFunc(hard, func(a arc) bool { return reaches(hard, a[1], a[0]) }); cyclic != (cycle != nil) {
			t.Fatalf("the hard edges %v are cyclic: %v, and Sort found %v", hard, cyclic, cycle)
		}
		for i, link := range cycle {
			if a := (arc{link.Step.ID, cycle[(i+1)%len(cycle)].Step.ID}); !slices.Contains(hard, a) || link.Reason != a[0]+a[1] {
				t.Fatalf("the cycle has %v for the reason %q, which is no hard edge", a, link.Reason)
			}
		}
		if cycle != nil {
			refused++
			return
		}
		want, wantYielded := slices.Clone(hard), []arc(nil)
		for _, a := range soft {
			if reaches(want, a[1], a[0]) {
				wantYielded = append(wantYielded, a)
			} else {
				want = append(want, a)
			}
		}
		var got []arc
		placed := map[string]bool{}
		for _, step := range steps {
			for _, e := range step.After {
				if got = append(got, arc{step.ID, e.Step}); !placed[e.Step] {
					t.Fatalf("%s is listed before %s: %s", step.ID, e.Step, show(steps))
				}
			}
			placed[step.ID] = true
		}
		byName := func(a, b arc) int { return slices.Compare(a[:], b[:]) }
		slices.SortFunc(got, byName)
		slices.SortFunc(want, byName)
		if len(placed) != len(ids) || !slices.Equal(got, want) || !slices.Equal(yielded, wantYielded) {
			t.Fatalf("got %s, without %v; want the edges %v, without %v", show(steps), yielded, want, wantYielded)
		}
		sorted, gaveWay = sorted+1, gaveWay+len(yielded)
	})
	if sorted == 0 || refused == 0 || gaveWay == 0 {
		t.Errorf("the cases are one-sided: %d sorted, %d refused, %d edges gave way", sorted, refused, gaveWay)
	}
}

func TestALongChain(t *testing.T) {
	const n = 10_000
	g := graph.New()
	for i := range n {
		g.Add(&plan.Step{ID: strconv.Itoa(i)})
		g.Hard(strconv.Itoa(i-1), strconv.Itoa(i), "the next")
	}
	steps, cycle := g.Sort()
	if cycle != nil || len(steps) != n || steps[0].ID != strconv.Itoa(n-1) || steps[n-1].ID != "0" {
		t.Errorf("got %d steps, and a cycle of %d", len(steps), len(cycle))
	}
}
