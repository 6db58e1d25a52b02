package dunnage_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/plan"
)

func (s *scene) review(parts ...any) {
	s.Helper()
	s.options.Reviewed = nil
	e := s.plan(parts...)
	if e.Plan.Findings.Refused() {
		s.Fatal(e)
	}
	s.options.Reviewed = e.Plan
}

func TestAReviewedPlanIsRefusedOnceTheRunWouldDoMore(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*scene)
		code      plan.Code
		says      string
	}{
		"the release moves on": {func(s *scene) {
			s.sibling("app").apply(s.things(coloured), s.settings("changed", "1"), s.settings("kept", "1"))
		}, code.StalePlan, "revision 1, and is at 2"},
		"an object that stays is edited":   {func(s *scene) { s.kube.Apply(s.settings("kept", "by hand")) }, code.StalePlan, "/kept"},
		"an object that changes is edited": {func(s *scene) { s.kube.Apply(s.settings("changed", "by hand")) }, code.StalePlan, "data.key"},
		"an object is deleted":             {func(s *scene) { s.kube.Delete(s.settings("changed", "")) }, code.StalePlan, "create"},
		"another object would lose data":   {func(s *scene) { s.kube.Apply(s.thing("late", "colour: blue")) }, code.FieldInUse, "saved plan"},
		"the loss moves to another object": {func(s *scene) { s.kube.Apply(s.thing("red", "size: 1"), s.thing("late", "colour: blue")) }, code.FieldInUse, "saved plan"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(s.things(coloured), s.settings("changed", "1"), s.settings("kept", "1"), s.settings("pruned", "1"))
			s.kube.Apply(s.thing("red", "colour: red"))
			s.allow(code.FieldInUse, "things."+s.Group)
			next := []any{s.things(sized), s.settings("changed", "2"), s.settings("kept", "1")}
			s.review(next...)
			c.meanwhile(s)
			s.try(next...).is(plan.Refused).finds(plan.Error, c.code, c.says)
			s.review(next...)
			s.kube.Apply(s.thing("harmless", "size: 1"))
			s.apply(next...)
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
			s := newScene(t)
			s.apply(s.things(coloured + ", shape: {type: string}"))
			for i := range c.known {
				s.kube.Apply(s.thing(fmt.Sprint("a", i), "colour: red"))
			}
			s.allow(code.FieldInUse, "things."+s.Group)
			s.review(s.things(sized))
			s.during(plan.Narrow, func() { s.kube.Apply(s.thing(c.late, c.spec)) })
			s.try(s.things(sized)).is(plan.WentBack).finds(plan.Error, code.FieldInUse, "saved plan")
			s.has(s.thing("a0", ""), "{.spec.colour}", "red")
		})
	}
}

func TestAReviewedPlanHoldsAlthoughItsBackupIsNotNeeded(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.settings("a", "theirs"))
	s.options.Adopt = true
	s.review(s.settings("a", "ours"))
	s.kube.Apply(s.settings("a", "ours"))
	s.apply(s.settings("a", "ours"))
}

func TestThePlanOfADryRunHoldsTheRunThatFollows(t *testing.T) {
	for name, run := range map[string]func(*scene) ending{
		"rollback": func(s *scene) ending { return s.rollback(1) },
		"delete":   func(s *scene) ending { return s.delete(false) },
		"forget":   (*scene).forget,
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			review := func() {
				s.options.Reviewed, s.options.DryRun = nil, true
				s.options.Reviewed, s.options.DryRun = run(s).is(plan.Planned).Plan, false
			}
			s.apply(s.settings("a", "1"))
			s.apply(s.settings("a", "2"))
			review()
			s.sibling("app").apply(s.settings("a", "3"))
			run(s).is(plan.Refused).finds(plan.Error, code.StalePlan)
			review()
			run(s).is(plan.Done)
		})
	}
}

func TestTheAnswerToAPromptCoversOnlyTheObjectsThatItCounted(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(sized))
	for i := range 22 {
		s.kube.Apply(s.thing(fmt.Sprintf("early-%02d", i), "size: 1"))
	}
	// As many as before, and the first twenty are the same.
	swapped, asked := s.thing("late", "size: 1"), 0
	s.options.Instances = dunnage.DeleteInstances
	s.options.Confirm = func(context.Context, *plan.Plan) error {
		if asked++; asked > 1 {
			return errors.New("no")
		}
		s.kube.Delete(s.thing("early-21", ""))
		s.kube.Apply(swapped)
		time.Sleep(2100 * time.Millisecond)
		return nil
	}
	if s.delete(true).is(plan.Refused); asked != 2 {
		t.Errorf("it asked %d times", asked)
	}
	s.exists(swapped)
}
