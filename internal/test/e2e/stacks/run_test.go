package stacks_test

import (
	"context"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestAFailedReleaseRollsBackAloneAndTheNextRunFinishes(t *testing.T) {
	s := newScene(t)
	stackWith := func(image, value string) []*stack.Release {
		return []*stack.Release{
			s.release("db", s.Deployment("db", image)), s.needing(s.release("app", s.Settings("app", value)), "db"),
			s.needing(s.release("shop", s.Settings("shop", value)), "app"), s.release("other", s.Settings("other", value)),
		}
	}
	s.apply(stackWith(e2e.AnyImage, "1")...)
	const want = "went-back: db=went-back app=not-started<db shop=not-started<db other=done"
	if got := outcomes(s.run(s.plan(stackWith(e2e.Crashes, "2")...))); got != want {
		t.Errorf("got %s", got)
	}
	s.Has(s.Deployment("db", ""), "{.spec.template.spec.containers[0].image}", e2e.AnyImage)
	s.Has(s.Settings("app", ""), "{.data.key}", "1")
	s.Has(s.Settings("other", ""), "{.data.key}", "2")

	if got := outcomes(s.run(s.plan(stackWith("example.com/app:2", "2")...))); got != "done: db=done app=done shop=done other=unchanged" {
		t.Errorf("got %s", got)
	}
}

func TestIndependentReleasesRunSideBySide(t *testing.T) {
	s := newScene(t)
	var both sync.WaitGroup
	both.Add(2)
	arrive := map[string]func(){"a": sync.OnceFunc(both.Done), "b": sync.OnceFunc(both.Done)}
	s.OnRequest(func(r *http.Request) error {
		if e2e.IsWrite(r) && strings.Contains(r.URL.Path, "/configmaps/") {
			arrive[path.Base(r.URL.Path)]()
			both.Wait() // Neither write is sent until the other release has got as far.
		}
		return nil
	})
	s.apply(s.release("a", s.Settings("a", "1")), s.release("b", s.Settings("b", "1")))
}

func TestTwoRunsOfInterleavedReleasesDoNotDeadlock(t *testing.T) {
	s := newScene(t)
	gadgets, gadget := s.gadgets()
	a, b := s.release("a", s.Things(e2e.Sized), gadget), s.release("b", gadgets, s.Thing("t", "size: 2"))
	var runs sync.WaitGroup
	for _, p := range []*stack.Plan{s.plan(a, b), s.plan(b, a)} {
		runs.Go(func() {
			if result := p.Run(t.Context(), stack.Observer{}); result.Outcome != plan.Done && result.Outcome != plan.Unchanged {
				t.Errorf("got %+v", result)
			}
		})
	}
	runs.Wait()
	s.Exists(gadget, s.Thing("t", ""))
}

func TestAnInterruptedStackIsFinishedByTheNextRun(t *testing.T) {
	s := newScene(t)
	gadgets, gadget := s.gadgets()
	releases := []*stack.Release{
		s.release("a", s.Things(e2e.Sized), gadget), s.release("b", gadgets, s.Thing("t", "size: 2")), s.release("c", s.Thing("c", "size: 3")),
	}
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	result := s.plan(releases...).Run(ctx, stack.Observer{OnEvent: func(_ plan.Release, event plan.Event) {
		if event.Type == plan.EventFinished {
			interrupt()
		}
	}})
	if result.Outcome != plan.Stopped || result.Releases[2].Outcome != stack.NotStarted {
		t.Errorf("got %s", outcomes(result))
	}
	s.apply(releases...)
	s.steady(releases...)
}

func TestAReleaseThatHasLeftIsReportedAndPrunedOnRequest(t *testing.T) {
	s := newScene(t)
	one := func(name string) *stack.Release { return s.release(name, s.Settings(name, "1")) }
	disabled := one("disabled")
	s.apply(one("a"), one("b"), one("gone"), disabled)
	s.apply(one("of-another-stack")) // Its file has the same name.
	disabled.Disabled = true

	var left []string
	for _, f := range s.plan(one("a"), one("b"), disabled).Findings {
		if f.Code == code.LeftStack {
			left = append(left, f.Ref.Name)
		}
	}
	if !slices.Equal(left, []string{"disabled", "gone"}) {
		t.Errorf("the releases that have left are %q", left)
	}
	s.steady(one("a"), one("b"), disabled)

	s.options.Prune = true
	s.refuses(code.SuspiciousPrune, one("a"))
	s.hasOrder(s.apply(one("a"), one("b"), disabled), "a, b, disabled<a<b, gone<a<b")
	s.Gone(s.Settings("gone", ""), s.Settings("disabled", ""))
	s.Exists(s.Settings("of-another-stack", ""))
}

func TestASelectorLeavesTheOtherReleasesAlone(t *testing.T) {
	s := newScene(t)
	base, app := s.release("base", s.Settings("base", "1")), s.needing(s.release("app", s.Settings("app", "1")), "base")
	app.Labels = map[string]string{"tier": "apps"}
	s.options.Selectors = []labels.Selector{labels.SelectorFromSet(app.Labels)}
	s.hasOrder(s.apply(base, app), "app")
	s.Gone(s.Settings("base", ""))

	statuses, err := s.cluster.Status(t.Context(), &stack.Stack{File: "stack.yaml", Releases: []*stack.Release{base, app}}, nil)
	if s.Check(err); len(statuses) != 2 || statuses[0].Status != nil || statuses[1].Status.Health != plan.Ready {
		t.Errorf("got %+v", statuses)
	}
}

func TestASavedPlanAllowsNothingElse(t *testing.T) {
	s := newScene(t)
	crds, app := s.release("crds", s.Things(e2e.Sized)), s.release("app", s.Thing("a", "size: 1"))
	s.options.Saved = s.plan(crds, app)
	s.refuses(code.StalePlan, crds, app, s.release("new", s.Settings("new", "1")))
	s.refuses(code.StalePlan, crds, s.release("app", s.Thing("a", "size: 1"), s.Thing("b", "size: 1")))
	s.apply(crds, app)
}
