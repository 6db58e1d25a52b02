package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func review(s *e2e.Scene, parts ...any) {
	s.Helper()
	s.Options.Reviewed = nil
	e := s.Plan(parts...)
	if e.Plan.Findings.Refused() {
		s.Fatal(e)
	}
	s.Options.Reviewed = e.Plan
}

func TestAReviewedPlanIsRefusedOnceTheRunWouldDoMore(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*e2e.Scene)
		code      plan.Code
		says      string
	}{
		"the release moves on": {func(s *e2e.Scene) {
			s.Sibling("app").Apply(s.Things(e2e.Coloured), s.Settings("changed", "1"), s.Settings("kept", "1"))
		}, code.StalePlan, "revision 1, and is at 2"},
		"an object that stays is edited":   {func(s *e2e.Scene) { s.Kube.Apply(s.Settings("kept", "by hand")) }, code.StalePlan, "/kept"},
		"an object that changes is edited": {func(s *e2e.Scene) { s.Kube.Apply(s.Settings("changed", "by hand")) }, code.StalePlan, "data.key"},
		"an object is deleted":             {func(s *e2e.Scene) { s.Kube.Delete(s.Settings("changed", "")) }, code.StalePlan, "create"},
		"another object would lose data":   {func(s *e2e.Scene) { s.Kube.Apply(s.Thing("late", "colour: blue")) }, code.FieldInUse, "saved plan"},
		"the loss moves to another object": {func(s *e2e.Scene) { s.Kube.Apply(s.Thing("red", "size: 1"), s.Thing("late", "colour: blue")) }, code.FieldInUse, "saved plan"},
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(s.Things(e2e.Coloured), s.Settings("changed", "1"), s.Settings("kept", "1"), s.Settings("pruned", "1"))
			s.Kube.Apply(s.Thing("red", "colour: red"))
			s.Allow(code.FieldInUse, "things."+s.Group)
			next := []any{s.Things(e2e.Sized), s.Settings("changed", "2"), s.Settings("kept", "1")}
			review(s, next...)
			c.meanwhile(s)
			s.Try(next...).Is(plan.Refused).Finds(plan.Error, c.code, c.says)
			review(s, next...)
			s.Kube.Apply(s.Thing("harmless", "size: 1"))
			s.Apply(next...)
		})
	}
}

func TestALossThatAppearsDuringTheRunIsNotAReviewedOne(t *testing.T) {
	for name, c := range map[string]struct {
		known      int
		late, spec string
	}{
		"in another object":              {1, "late", "colour: blue"},
		"past the objects that it names": {tally.Max, "z", "colour: blue"},
		"in another field":               {1, "a0", "colour: red, shape: round"},
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(s.Things(e2e.Coloured + ", shape: {type: string}"))
			for i := range c.known {
				s.Kube.Apply(s.Thing(fmt.Sprint("a", i), "colour: red"))
			}
			s.Allow(code.FieldInUse, "things."+s.Group)
			review(s, s.Things(e2e.Sized))
			s.During(plan.Narrow, func() { s.Kube.Apply(s.Thing(c.late, c.spec)) })
			s.Try(s.Things(e2e.Sized)).Is(plan.WentBack).Finds(plan.Error, code.FieldInUse, "saved plan")
			s.Has(s.Thing("a0", ""), "{.spec.colour}", "red")
		})
	}
}

func TestAReviewedPlanHoldsAlthoughItsBackupIsNotNeeded(t *testing.T) {
	s := e2e.NewScene(t)
	s.Kube.Apply(s.Settings("a", "theirs"))
	s.Options.Adopt = true
	review(s, s.Settings("a", "ours"))
	s.Kube.Apply(s.Settings("a", "ours"))
	s.Apply(s.Settings("a", "ours"))
}

func TestThePlanOfADryRunHoldsTheRunThatFollows(t *testing.T) {
	for name, run := range map[string]func(*e2e.Scene) e2e.Ending{
		"rollback": func(s *e2e.Scene) e2e.Ending { return s.Rollback(1) },
		"delete":   func(s *e2e.Scene) e2e.Ending { return s.Delete(false) },
		"forget":   (*e2e.Scene).Forget,
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			review := func() {
				s.Options.Reviewed, s.Options.DryRun = nil, true
				s.Options.Reviewed, s.Options.DryRun = run(s).Is(plan.Planned).Plan, false
			}
			s.Apply(s.Settings("a", "1"))
			s.Apply(s.Settings("a", "2"))
			review()
			s.Sibling("app").Apply(s.Settings("a", "3"))
			run(s).Is(plan.Refused).Finds(plan.Error, code.StalePlan)
			review()
			run(s).Is(plan.Done)
		})
	}
}

func TestTheAnswerToAPromptCoversOnlyTheObjectsThatItCounted(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized))
	for i := range 22 {
		s.Kube.Apply(s.Thing(fmt.Sprintf("early-%02d", i), "size: 1"))
	}
	// As many as before, and the first twenty are the same.
	swapped, asked := s.Thing("late", "size: 1"), 0
	s.Options.Instances = dunnage.DeleteInstances
	s.Options.Confirm = func(context.Context, *plan.Plan) error {
		if asked++; asked > 1 {
			return errors.New("no")
		}
		s.Kube.Delete(s.Thing("early-21", ""))
		s.Kube.Apply(swapped)
		time.Sleep(2100 * time.Millisecond)
		return nil
	}
	if s.Delete(true).Is(plan.Refused); asked != 2 {
		t.Errorf("it asked %d times", asked)
	}
	s.Exists(swapped)
}
