package soak

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// cut is a moment at which a run is killed.
type cut struct {
	point string
	// after is set if the server has carried the write out.
	after bool
}

func (c cut) String() string {
	if c.after {
		return "after " + c.point
	}
	return "before " + c.point
}

func (c cut) fault(hit *atomic.Bool) fault {
	return func(x *exchange) (*http.Response, error) {
		switch {
		case c.point == renewal && strings.HasPrefix(x.action, "delete leases/"), c.point == renewal && strings.Contains(x.action, "dunnage.record"):
			<-x.dead // A quick run would end before it renews.
			return x.killed()
		case x.point != c.point:
			return x.forward()
		case c.after:
			response, err := x.forward()
			if !succeeded(response) {
				return response, err
			}
			_ = response.Body.Close()
		}
		hit.Store(true)
		x.kill()
		return x.killed()
	}
}

// chain returns the cuts of one case by stage. Case n takes the nth cut of every stage that has so many.
func (r reference) chain(n int) map[int]cut {
	cuts := map[int]cut{}
	for i, points := range r.points {
		if n/2 < len(points) {
			cuts[i] = cut{points[n/2], n%2 == 1}
		}
	}
	return cuts
}

func TestCuts(t *testing.T) {
	sideBySide(t)
	var hit, total atomic.Int64
	cases, random := newCrowd(t), rand.New(rand.NewPCG(seed(t), 0))
	for _, r := range referencesFor(t) {
		chains := 0
		for i, points := range r.points {
			total.Add(int64(2 * len(points)))
			chains = max(chains, 2*len(points))
			if whole() {
				t.Logf("%s, %s: %d cut points", r.name, r.stages[i].name, 2*len(points))
			}
		}
		chosen := map[string]map[int]cut{}
		for _, n := range random.Perm(chains) {
			if whole() || len(chosen) == 0 {
				chosen[strconv.Itoa(n)] = r.chain(n)
			}
		}
		for name, cuts := range chosen {
			cases.run(t, r.name+"-"+name, func(t *testing.T) { r.cutAll(t, cuts, &hit) })
		}
	}
	cases.Wait()
	t.Logf("%d of %d cut points were hit and survived", hit.Load(), total.Load())
}

// These leave a state that takes more than a new plan to finish, so every sample has them.
func TestDelicateCuts(t *testing.T) {
	sideBySide(t)
	const crd, record = "customresourcedefinitions/things.$.example.com", "secrets/dunnage.record.$"
	cases, all := newCrowd(t), referencesFor(t)
	for name, c := range map[string]struct {
		reference
		cuts map[int]cut
	}{
		"owners-and-rollback":     {all[0], map[int]cut{1: {"apply customresourcedefinitions/widgets.$.example.com (v1alpha1, v1 stored)", false}, 2: {"update " + record + " (rollback pending)", true}}},
		"bridge-and-old-operator": {all[0], map[int]cut{3: {"apply deployments/operator", false}}},
		"adoption-and-way-back":   {all[1], map[int]cut{0: {"patch " + crd + " (field owners)", true}, 1: {"update configmaps/settings", false}}},
		"fence":                   {all[1], map[int]cut{0: {"patch " + crd + " (raise the fence)", true}}},
		"fence-before-delete":     {all[3], map[int]cut{0: {"patch customresourcedefinitions/widgets.$.example.com (raise the fence)", true}}},
		"hold-and-lease":          {all[1], map[int]cut{0: {"update " + record + " (install succeeded)", true}}},
		"namespace-and-chunks":    {all[2], map[int]cut{0: {"create " + record + " (install pending)", true}, 2: {"delete " + record, true}}},
	} {
		cases.run(t, name, func(t *testing.T) { c.cutAll(t, c.cuts, new(atomic.Int64)) })
	}
	cases.Wait()
}

// cutAll gives a write that depends on a race, or on the cuts before it, further chances in a scene of its own.
func (r reference) cutAll(t *testing.T, cuts map[int]cut, survived *atomic.Int64) {
	for try := 1; len(cuts) > 0; try++ {
		if try > 4 {
			t.Fatalf("never reached, by stage: %v\nthe writes are: %q", cuts, r.points)
		}
		r.cutEach(newScene(t, sandboxtest.Shared(t)), cuts, survived)
	}
}

// cutEach goes through the lifecycle, and takes the cuts that it has hit out of the map.
func (r reference) cutEach(s *scene, cuts map[int]cut, survived *atomic.Int64) {
	for i, st := range r.stages {
		if len(cuts) == 0 {
			return
		}
		st.prepare(s)
		var hit atomic.Bool
		f := fault(noFault)
		if c, ok := cuts[i]; ok {
			st.name, f = fmt.Sprintf("%s, cut %s", st.name, c), c.fault(&hit)
		}
		runs := []ending{s.attempt(st, f)}
		if hit.Load() || runs[0].starved() {
			runs = append(runs, s.finish(st, runs[0]))
		} else if !st.endedWell(runs[0]) {
			s.Fatalf("%s, which was not reached: %s", st.name, runs[0])
		}
		s.compare(r.stages[i], st.name, r.states[i], runs...)
		if hit.Load() {
			survived.Add(1)
			delete(cuts, i)
		}
	}
}
