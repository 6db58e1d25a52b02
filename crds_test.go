package dunnage_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

const crdKind = "CustomResourceDefinition"

func TestAChangeThatOnlyWidensNeedsNoScan(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(sized))
	s.onRequest(func(r *http.Request) error {
		if strings.HasSuffix(r.URL.Path, s.Group+"/v1/things") {
			t.Errorf("it listed all the objects: %s", r.URL)
		}
		return nil
	})
	s.apply(s.things(coloured), s.thing("a", "colour: red")).step(plan.Update, crdKind)
	s.has(s.thing("a", ""), "{.spec.colour}", "red")
}

func TestANarrowingThatHurtsNoObjectGoesAhead(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(coloured), s.thing("own", "size: 1, colour: red"), s.thing("pruned", "colour: blue"))
	s.kube.Apply(s.thing("theirs", "size: 1"))
	next := []any{s.things(`size: {type: integer, maximum: 5}`), s.thing("own", "size: 1")}
	if step := s.apply(next...).step(plan.Narrow, crdKind); step.Count != 3 {
		t.Errorf("the plan counts %d objects, want 3", step.Count)
	}
	s.has(s.things(""), specProperties, `{"size":{"maximum":5,"type":"integer"}}`)
	s.steady(next...)

	s.kube.Apply(s.thing("theirs", "size: 5"))
	s.try(s.things(`size: {type: integer, maximum: 3}`), s.thing("own", "size: 1")).is(plan.Refused).finds(plan.Error, code.ObjectsInvalid, "/theirs", "spec.size")
}

func TestAFieldChangesItsTypeWithTheReleasesOwnObjects(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(sized), s.thing("own", "size: 1"))
	s.apply(s.things(`size: {type: string}`), s.thing("own", "size: large"))
	s.has(s.thing("own", ""), "{.spec.size}", "large")
	s.rollback(0).is(plan.Done)
	s.has(s.thing("own", ""), "{.spec}", `{"size":1}`)
	s.has(s.things(""), specProperties, `{"size":{"type":"integer"}}`)
}

// during calls do once, when the run starts a step with this action.
func (s *scene) during(action plan.Action, do func()) {
	var once sync.Once
	s.options.OnEvent = func(e plan.Event) {
		if e.Type == plan.EventStarted && e.Action == action {
			once.Do(do)
		}
	}
}

func TestAnObjectWrittenDuringTheRunStopsTheNarrowing(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(coloured), s.settings("settings", "1"))
	late := s.thing("late", "colour: red")
	s.during(plan.Narrow, func() { s.kube.Apply(late) })
	s.try(s.things(sized), s.settings("settings", "2")).is(plan.WentBack).finds(plan.Error, code.FieldInUse, "/late")
	s.has(late, "{.spec.colour}", "red")
	s.has(s.settings("settings", ""), "{.data.key}", "1")
}

func TestAPermitForAnyObjectCoversOnlyWhatThePlanShowed(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(coloured))
	s.allow(code.FieldInUse, "")
	if e := s.try(s.things(sized)).is(plan.Refused); len(e.writes) > 0 {
		t.Fatal("with no prompt, it wrote")
	}
	s.options.Confirm = func(context.Context, *plan.Plan) error { return nil }
	s.during(plan.Narrow, func() { s.kube.Apply(s.thing("late", "colour: red")) })
	s.try(s.things(sized)).is(plan.WentBack)
	s.apply(s.things(sized)).finds(plan.Accepted, code.FieldInUse)
}

func TestACRDStaysWideWhereGoingBackWouldLoseData(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(sized), s.deployment("app", anyImage))
	theirs := s.thing("theirs", "colour: red")
	s.onGoingBack(func() { s.kube.Apply(theirs) })
	s.try(s.things(coloured), s.deployment("app", crashes)).is(plan.WentBack).finds(plan.Warning, code.CRDStaysWide, "/theirs", "colour")
	s.has(theirs, "{.spec.colour}", "red")
	s.has(s.deployment("app", ""), image, anyImage)

	s.try(s.things(sized), s.deployment("app", anyImage)).is(plan.Refused).finds(plan.Error, code.FieldInUse)
	s.kube.Delete(theirs)
	s.apply(s.things(sized), s.deployment("app", anyImage))
	s.has(s.things(""), specProperties, `{"size":{"type":"integer"}}`)
}

func TestAStoredVersionGoesAndComesBackWithNoWebhook(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(sized, "v1alpha1"))
	s.kube.Apply(s.thingAt("v1alpha1", "a", "size: 1"), s.thingAt("v1alpha1", "b", "size: 2"))
	e := s.apply(s.things(sized, "v1"))
	if step := e.step(plan.Migrate, crdKind); step.Count != 2 || len(e.Backups) != 1 {
		t.Errorf("%d objects to migrate and %d backups, want 2 and 1", step.Count, len(e.Backups))
	}
	s.has(s.things(""), storedVersions+"{.spec.versions[*].name}", `["v1"]v1`)
	s.has(s.thing("b", ""), "{.spec.size}", "2")
	s.kube.Apply(s.thing("a", "size: 5"))

	s.rollback(1).is(plan.Done)
	s.has(s.things(""), storedVersions, `["v1alpha1"]`)
	s.has(s.thingAt("v1alpha1", "a", ""), "{.spec.size}", "5")
	s.kube.Apply(s.thingAt("v1alpha1", "a", "size: 6"))
}

func TestAFieldThatOnlyTheOldVersionHasIsNotLostByMovingStorage(t *testing.T) {
	s := newScene(t)
	old := s.things(coloured, "v1alpha1")
	s.apply(old)
	s.kube.Apply(s.thingAt("v1alpha1", "theirs", "colour: red"))
	versions := slices.Concat(old.Object["spec"].(map[string]any)["versions"].([]any), s.things(sized).Object["spec"].(map[string]any)["versions"].([]any))
	versions[0].(map[string]any)["storage"] = false
	s.try(with(old, "spec/versions", versions)).is(plan.Refused).finds(plan.Error, code.FieldInUse, "spec.colour")
}

func TestUpgradeDowngradeAndRollbackWithARealConversion(t *testing.T) {
	s := newScene(t)
	v1 := []any{s.Operator(fixture.Options{}), s.Widget("own", fixture.V1alpha1, 2)}
	v2 := []any{s.Operator(fixture.Options{Version: 2, InjectCA: true, Webhooks: true}), s.Widget("own", fixture.V1, 2)}
	v3 := []any{s.Operator(fixture.Options{Version: 2, OnlyV1: true}), s.Widget("own", fixture.V1, 2)}
	s.apply(v1...)
	uid := s.uid(s.theirs("theirs", fixture.V1alpha1, 7))
	oldShape := func() {
		t.Helper()
		s.has(s.widgetCRD(), storedVersions+"{.spec.conversion.strategy}", `["v1alpha1"]None`)
		s.has(s.Widget("theirs", fixture.V1alpha1, 0), "{.spec}{.metadata.uid}", `{"colour":"blue","size":7}`+string(uid))
		s.has(s.Widget("own", fixture.V1alpha1, 0), "{.spec}", `{"colour":"blue","size":2}`)
	}
	newShape := func() {
		t.Helper()
		s.has(s.Widget("theirs", fixture.V1, 0), "{.spec}{.metadata.uid}", `{"color":"blue","dimensions":{"size":7}}`+string(uid))
	}

	s.apply(v2...)
	newShape()
	s.steady(v2...)
	s.theirs("newer", fixture.V1, 9)

	// Storage moves back while the controller that converts still runs.
	s.apply(v1...).inOrder("PATCH /widgets/newer", "PATCH /deployments/operator")
	oldShape()
	s.has(s.Widget("newer", fixture.V1alpha1, 0), "{.spec.size}", "9")
	s.steady(v1...)

	s.rollback(0).is(plan.Done)
	s.apply(v3...)
	s.has(s.widgetCRD(), storedVersions+"{.spec.conversion.strategy}", `["v1"]None`)
	newShape()
	s.kube.Apply(s.Widget("theirs", fixture.V1, 7))

	// Nothing could convert between these two.
	s.try(v1...).is(plan.Refused).finds(plan.Error, code.FieldInUse, "spec.dimensions")
	s.apply(v2...)
	s.rollback(1).is(plan.Done)
	oldShape()
}

func TestAnInstanceIsPrunedAlthoughItsVersionGoesFirst(t *testing.T) {
	s := newScene(t)
	s.apply(s.Operator(fixture.Options{Version: 2}), s.Widget("own", fixture.V1, 2))
	child := s.Widget("child", fixture.V1, 1)
	child.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: s.Group + "/" + fixture.V1alpha1, Kind: "Widget", Name: "own", UID: s.uid(s.Widget("own", fixture.V1, 0))}})
	s.kube.Apply(child)
	s.apply(s.Operator(fixture.Options{}))
	s.gone(s.Widget("own", fixture.V1alpha1, 0), s.Widget("child", fixture.V1alpha1, 0))
	s.cleanedUp("own", true)
}

func TestAnUpgradeWhoseConverterNeverStartsGoesBack(t *testing.T) {
	s := newScene(t)
	s.apply(s.Operator(fixture.Options{}), s.Widget("own", fixture.V1alpha1, 2))
	theirs := s.theirs("theirs", fixture.V1alpha1, 7)
	s.try(s.Operator(fixture.Options{Version: 2, Image: crashes}), s.Widget("own", fixture.V1, 2)).is(plan.WentBack)
	s.has(s.widgetCRD(), storedVersions+"{.spec.versions[*].name}{.spec.conversion.strategy}", `["v1alpha1"]v1alpha1None`)
	s.has(theirs, "{.spec.size}", "7")
}

func TestARewriteThatAPolicyDeniesIsKnownBeforehand(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(sized, "v1alpha1"))
	theirs := s.thingAt("v1alpha1", "theirs", "size: 1")
	s.kube.Apply(theirs)
	s.deny("things", "UPDATE", with(theirs, "spec/size", 2))
	s.try(s.things(sized, "v1")).is(plan.Refused).finds(plan.Error, code.RewriteDenied, "/theirs")
}

func TestScopeAndKindCannotChange(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(sized))
	s.try(with(s.things(sized), "spec/scope", "Cluster")).is(plan.Refused).finds(plan.Error, code.CRDImmutable, "scope")
}

func TestACRDThatLeavesTheBundleStaysWhileItHasInstances(t *testing.T) {
	s := newScene(t)
	crd, settings, theirs := s.things(sized), s.settings("settings", "1"), s.thing("theirs", "size: 1")
	s.apply(crd, settings, s.thing("own", "size: 1"))
	s.kube.Apply(theirs)
	s.apply(settings).finds(plan.Warning, code.CRDKept, "1 instance")
	s.exists(crd, theirs)
	s.gone(s.thing("own", ""))
	s.steady(settings)
	s.kube.Delete(theirs)
	s.apply(settings)
	s.gone(crd)
}

func TestSharedCRDs(t *testing.T) {
	a := newScene(t)
	b := a.sibling("b")
	a.apply(a.things(sized))
	b.apply(a.things(sized)).step(plan.Claim, crdKind)
	b.apply(a.things(coloured))
	a.steady(a.things(sized))
	a.has(a.things(""), specProperties, `{"colour":{"type":"string"},"size":{"type":"integer"}}`)
	a.try(a.things(`shape: {type: string}`)).is(plan.Refused).finds(plan.Error, code.CRDConflict, "/b")
	b.steady(a.things(coloured))

	b.delete(true).is(plan.Done)
	a.exists(a.things(""))
	a.apply(a.things(sized)) // The sole claimant gets its own copy.
	a.has(a.things(""), specProperties, `{"size":{"type":"integer"}}`)
	a.delete(true).is(plan.Done)
	a.gone(a.things(""))
}

func TestTheReleaseThatConvertsASharedCRDCannotBeRemoved(t *testing.T) {
	a := newScene(t)
	operator := a.Operator(fixture.Options{Version: 2})
	a.apply(operator)
	b := a.sibling("b")
	b.apply(operator[0])
	a.delete(false).is(plan.Refused).finds(plan.Error, code.CRDConflict, "/b", "converts")
}

func TestACRDThatAnotherToolManages(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.things(coloured), s.thing("theirs", "colour: red"))
	if e := s.apply(s.things(sized), s.thing("own", "size: 1")).finds(plan.Warning, code.UsedAsIs); slices.ContainsFunc(e.writes, writesCRD) {
		t.Fatalf("it wrote the CRD: %v", e.writes)
	}
	s.steady(s.things(sized), s.thing("own", "size: 1"))
	s.try(s.things(`shape: {type: string}`)).is(plan.Refused).finds(plan.Error, code.NotOurs, "--adopt")
	s.delete(true).is(plan.Done)
	s.exists(s.things(""), s.thing("theirs", ""))
}

func writesCRD(request string) bool { return strings.Contains(request, "/customresourcedefinitions/") }

func TestASeedIsLeftToItsController(t *testing.T) {
	s := newScene(t)
	seed := func(properties string) object { return annotated(s.things(properties), "dunnage.dev/policy", "seed") }
	s.apply(seed(sized))
	s.apply(seed(coloured))
	s.has(s.things(""), specProperties, `{"colour":{"type":"string"},"size":{"type":"integer"}}`)
	s.kube.Apply(s.things(`shape: {type: string}`))
	s.steady(seed(coloured))
	s.has(s.things(""), specProperties, `{"shape":{"type":"string"}}`)
}

func TestOnlyAndSkipCRDs(t *testing.T) {
	s := newScene(t)
	crd, own, settings := s.things(sized), s.thing("own", "size: 1"), s.settings("settings", "1")
	s.options.Scope = dunnage.OnlyCRDs
	s.apply(crd, own, settings)
	s.exists(crd)
	s.gone(own, settings)

	s.options.Scope = dunnage.SkipCRDs
	s.apply(s.things(coloured), own, settings)
	s.has(crd, specProperties, `{"size":{"type":"integer"}}`)
	s.options.Scope = dunnage.Everything
	s.steady(crd, own, settings)

	s.options.Scope = dunnage.OnlyCRDs
	s.apply(s.things(coloured))
	s.exists(own, settings)

	s.options.Scope = dunnage.SkipCRDs
	s.delete(false).is(plan.Done)
	s.exists(crd)
	s.gone(own, settings)
	s.apply(crd, own, settings)

	s.options.Scope = dunnage.OnlyCRDs
	s.delete(false).is(plan.Done)
	s.gone(crd, own)
	s.exists(settings)
	s.options.Scope = dunnage.SkipCRDs
	if e := s.delete(false).is(plan.Done); e.Revision != 0 {
		t.Fatal("a release with nothing left has a record")
	}
	s.gone(settings)
}
