package crds_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

const (
	atMostFive = `size: {type: integer, maximum: 5}`
	maximum    = "{.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.size.maximum}"
)

// crdVersionsMadeBy returns how often a run has changed the CRD of Things. A write that meets a conflict changes nothing.
func crdVersionsMadeBy(s *e2e.Scene, run func()) int {
	var seen []string
	look := func() {
		crd, err := s.AsAdministrator().CRD(s.Context(), "things."+s.Group)
		if err != nil {
			return
		}
		state := ""
		for _, entry := range crd.ManagedFields {
			if entry.Subresource == "" {
				state += entry.Manager + string(entry.Operation) + entry.FieldsV1.GetRawString()
			}
		}
		seen = append(seen, fmt.Sprint(state, crd.Generation))
	}
	look()
	before := len(seen)
	s.OnRequest(func(r *http.Request) error {
		if writesThingsCRD(s, r) {
			look()
		}
		return nil
	})
	run()
	s.OnRequest(nil)
	look()
	return len(slices.Compact(seen)) - before
}

func TestACRDIsWrittenAsFewTimesAsItsChangeAllows(t *testing.T) {
	s := e2e.NewScene(t)
	want := func(what string, writes int, properties string) {
		t.Helper()
		if got := crdVersionsMadeBy(s, func() { s.Apply(s.Things(properties)) }); got != writes {
			t.Errorf("%s took %d writes, want %d", what, got, writes)
		}
		live := s.Live(s.Things(""))
		if !slices.Equal(meta.Claims(live), []plan.Release{s.Release}) || live.GetAnnotations()[meta.LockKey] != "" {
			t.Errorf("after %s the annotations are %v", what, live.GetAnnotations())
		}
		s.Steady(s.Things(properties))
	}
	want("an install", 1, e2e.Sized)
	want("tightening an empty kind", 1, atMostFive)
	want("widening", 1, e2e.Coloured)
	s.Kube.Apply(s.Thing("theirs", "size: 1"))
	want("widening and tightening a kind in use", 2, atMostFive+", colour: {type: string}, shape: {type: string}")
	want("adding a field and dropping one behind a fence", 3, atMostFive+", weight: {type: string}")
}

func TestACRDIsLockedFromItsFirstStageToItsLast(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Coloured), s.Thing("a", "size: 1"))
	var locked atomic.Bool
	s.After(plan.Widen, func() { locked.Store(s.Live(s.Things("")).GetAnnotations()[meta.LockKey] != "") })
	s.Apply(s.Things(e2e.Sized), s.Thing("a", "size: 1"))
	if !locked.Load() {
		t.Error("the wide CRD was not locked")
	}
}

func TestAnApplyOfASharedCRDKeepsTheClaimThatCameWithItsCreation(t *testing.T) {
	s := e2e.NewScene(t)
	other := s.Sibling("other")
	s.Apply(s.Things(e2e.Sized))
	if changes := other.Apply(s.Things(e2e.Coloured)).Step(plan.Update, "CustomResourceDefinition").Changes; len(changes) > 0 {
		t.Errorf("the plan shows %v", changes)
	}
	if claims := meta.Claims(s.Live(s.Things(""))); len(claims) != 2 {
		t.Errorf("the claims are %v", claims)
	}
	s.Delete(true)
	other.Steady(s.Things(e2e.Coloured))
}

func TestACustomResourceThatAppearsAfterThePlanIsScannedBeforeAnEmptyCRDNarrows(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized))
	s.During(plan.Update, func() { s.Kube.Apply(s.Thing("late", "size: 9")) })
	s.Try(s.Things(atMostFive)).Finds(plan.Error, code.ObjectsInvalid)
	s.Has(s.Things(""), maximum, "")
}

func TestASavedPlanHoldsIfAKindGainsOrLosesItsOnlyCustomResource(t *testing.T) {
	for name, inUseAtFirst := range map[string]bool{"gains": false, "loses": true} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(s.Things(e2e.Sized))
			theirs := s.Thing("theirs", "size: 1")
			if inUseAtFirst {
				s.Kube.Apply(theirs)
			}
			s.Options.Reviewed = s.Plan(s.Things(atMostFive)).Plan
			if inUseAtFirst {
				s.Kube.Delete(theirs)
			} else {
				s.Kube.Apply(theirs)
			}
			s.Apply(s.Things(atMostFive))
			s.Has(s.Things(""), maximum, "5")
		})
	}
}
