package crds_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestAChangeThatOnlyWidensNeedsNoScan(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized))
	s.OnRequest(func(r *http.Request) error {
		if strings.HasSuffix(r.URL.Path, s.Group+"/v1/things") && r.URL.Query().Get("limit") != "1" {
			t.Errorf("it listed all the objects: %s", r.URL)
		}
		return nil
	})
	s.Apply(s.Things(e2e.Coloured), s.Thing("a", "colour: red")).Step(plan.Update, e2e.CRDKind)
	s.Has(s.Thing("a", ""), "{.spec.colour}", "red")
}

func TestANarrowingThatHurtsNoObjectGoesAhead(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Coloured), s.Thing("own", "size: 1, colour: red"), s.Thing("pruned", "colour: blue"))
	s.Kube.Apply(s.Thing("theirs", "size: 1"))
	next := []any{s.Things(`size: {type: integer, maximum: 5}`), s.Thing("own", "size: 1")}
	if step := s.Apply(next...).Step(plan.Narrow, e2e.CRDKind); step.Count != 3 {
		t.Errorf("the plan counts %d objects, want 3", step.Count)
	}
	s.Has(s.Things(""), e2e.SpecProperties, `{"size":{"maximum":5,"type":"integer"}}`)
	s.Steady(next...)

	s.Kube.Apply(s.Thing("theirs", "size: 5"))
	s.Try(s.Things(`size: {type: integer, maximum: 3}`), s.Thing("own", "size: 1")).Is(plan.Refused).Finds(plan.Error, code.ObjectsInvalid, "/theirs", "spec.size")
}

func TestAFieldChangesItsTypeWithTheReleasesOwnObjects(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized), s.Thing("own", "size: 1"))
	s.Apply(s.Things(`size: {type: string}`), s.Thing("own", "size: large"))
	s.Has(s.Thing("own", ""), "{.spec.size}", "large")
	s.Rollback(0).Is(plan.Done)
	s.Has(s.Thing("own", ""), "{.spec}", `{"size":1}`)
	s.Has(s.Things(""), e2e.SpecProperties, `{"size":{"type":"integer"}}`)
}

func TestAnObjectWrittenDuringTheRunStopsTheNarrowing(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Coloured), s.Settings("settings", "1"))
	late := s.Thing("late", "colour: red")
	s.During(plan.Narrow, func() { s.Kube.Apply(late) })
	s.Try(s.Things(e2e.Sized), s.Settings("settings", "2")).Is(plan.WentBack).Finds(plan.Error, code.FieldInUse, "/late")
	s.Has(late, "{.spec.colour}", "red")
	s.Has(s.Settings("settings", ""), "{.data.key}", "1")
}

func TestAPermitForAnyObjectCoversOnlyWhatThePlanShowed(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Coloured))
	s.Allow(code.FieldInUse, "")
	if e := s.Try(s.Things(e2e.Sized)).Is(plan.Refused); len(e.Writes) > 0 {
		t.Fatal("with no prompt, it wrote")
	}
	s.Options.Confirm = func(context.Context, *plan.Plan) error { return nil }
	s.During(plan.Narrow, func() { s.Kube.Apply(s.Thing("late", "colour: red")) })
	s.Try(s.Things(e2e.Sized)).Is(plan.WentBack)
	s.Apply(s.Things(e2e.Sized)).Finds(plan.Accepted, code.FieldInUse)
}

func TestACRDStaysWideWhereGoingBackWouldLoseData(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized), s.Deployment("app", e2e.AnyImage))
	theirs := s.Thing("theirs", "colour: red")
	s.OnRollback(func() { s.Kube.Apply(theirs) })
	s.Try(s.Things(e2e.Coloured), s.Deployment("app", e2e.Crashes)).Is(plan.WentBack).Finds(plan.Warning, code.CRDStaysWide, "/theirs", "colour")
	s.Has(theirs, "{.spec.colour}", "red")
	s.Has(s.Deployment("app", ""), e2e.Image, e2e.AnyImage)

	s.Try(s.Things(e2e.Sized), s.Deployment("app", e2e.AnyImage)).Is(plan.Refused).Finds(plan.Error, code.FieldInUse)
	s.Kube.Delete(theirs)
	s.Apply(s.Things(e2e.Sized), s.Deployment("app", e2e.AnyImage))
	s.Has(s.Things(""), e2e.SpecProperties, `{"size":{"type":"integer"}}`)
}

func TestAStoredVersionGoesAndComesBackWithNoWebhook(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized, "v1alpha1"))
	s.Kube.Apply(s.ThingAt("v1alpha1", "a", "size: 1"), s.ThingAt("v1alpha1", "b", "size: 2"))
	e := s.Apply(s.Things(e2e.Sized, "v1"))
	if step := e.Step(plan.Migrate, e2e.CRDKind); step.Count != 2 || len(e.Backups) != 1 {
		t.Errorf("%d objects to migrate and %d backups, want 2 and 1", step.Count, len(e.Backups))
	}
	s.Has(s.Things(""), e2e.StoredVersions+"{.spec.versions[*].name}", `["v1"]v1`)
	s.Has(s.Thing("b", ""), "{.spec.size}", "2")
	s.Kube.Apply(s.Thing("a", "size: 5"))

	s.Rollback(1).Is(plan.Done)
	s.Has(s.Things(""), e2e.StoredVersions, `["v1alpha1"]`)
	s.Has(s.ThingAt("v1alpha1", "a", ""), "{.spec.size}", "5")
	s.Kube.Apply(s.ThingAt("v1alpha1", "a", "size: 6"))
}

func TestAFieldThatOnlyTheOldVersionHasIsNotLostByMovingStorage(t *testing.T) {
	s := e2e.NewScene(t)
	old := s.Things(e2e.Coloured, "v1alpha1")
	s.Apply(old)
	s.Kube.Apply(s.ThingAt("v1alpha1", "theirs", "colour: red"))
	versions := slices.Concat(old.Object["spec"].(map[string]any)["versions"].([]any), s.Things(e2e.Sized).Object["spec"].(map[string]any)["versions"].([]any))
	versions[0].(map[string]any)["storage"] = false
	s.Try(e2e.With(old, "spec/versions", versions)).Is(plan.Refused).Finds(plan.Error, code.FieldInUse, "spec.colour")
}

func TestUpgradeDowngradeAndRollbackWithARealConversion(t *testing.T) {
	s := e2e.NewScene(t)
	v1 := []any{s.Operator(fixture.Options{}), s.Widget("own", fixture.V1alpha1, 2)}
	v2 := []any{s.Operator(fixture.Options{Version: 2, InjectCA: true, Webhooks: true}), s.Widget("own", fixture.V1, 2)}
	v3 := []any{s.Operator(fixture.Options{Version: 2, OnlyV1: true}), s.Widget("own", fixture.V1, 2)}
	s.Apply(v1...)
	uid := s.UID(s.Theirs("theirs", fixture.V1alpha1, 7))
	oldShape := func() {
		t.Helper()
		s.Has(s.WidgetCRD(), e2e.StoredVersions+"{.spec.conversion.strategy}", `["v1alpha1"]None`)
		s.Has(s.Widget("theirs", fixture.V1alpha1, 0), "{.spec}{.metadata.uid}", `{"colour":"blue","size":7}`+string(uid))
		s.Has(s.Widget("own", fixture.V1alpha1, 0), "{.spec}", `{"colour":"blue","size":2}`)
	}
	newShape := func() {
		t.Helper()
		s.Has(s.Widget("theirs", fixture.V1, 0), "{.spec}{.metadata.uid}", `{"color":"blue","dimensions":{"size":7}}`+string(uid))
	}

	s.Apply(v2...)
	newShape()
	s.Steady(v2...)
	s.Theirs("newer", fixture.V1, 9)

	// Storage moves back while the controller that converts still runs.
	s.Apply(v1...).InOrder("PATCH /widgets/newer", "PATCH /deployments/operator")
	oldShape()
	s.Has(s.Widget("newer", fixture.V1alpha1, 0), "{.spec.size}", "9")
	s.Steady(v1...)

	s.Rollback(0).Is(plan.Done)
	s.Apply(v3...)
	s.Has(s.WidgetCRD(), e2e.StoredVersions+"{.spec.conversion.strategy}", `["v1"]None`)
	newShape()
	s.Kube.Apply(s.Widget("theirs", fixture.V1, 7))

	// Nothing could convert between these two.
	s.Try(v1...).Is(plan.Refused).Finds(plan.Error, code.FieldInUse, "spec.dimensions")
	s.Apply(v2...)
	s.Rollback(1).Is(plan.Done)
	oldShape()
}

func TestAnInstanceIsPrunedAlthoughItsVersionGoesFirst(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Operator(fixture.Options{Version: 2}), s.Widget("own", fixture.V1, 2))
	child := s.Widget("child", fixture.V1, 1)
	child.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: s.Group + "/" + fixture.V1alpha1, Kind: "Widget", Name: "own", UID: s.UID(s.Widget("own", fixture.V1, 0))}})
	s.Kube.Apply(child)
	s.Apply(s.Operator(fixture.Options{}))
	s.Gone(s.Widget("own", fixture.V1alpha1, 0), s.Widget("child", fixture.V1alpha1, 0))
	s.WantCleanedUp("own", true)
}

func TestAnUpgradeWhoseConverterNeverStartsGoesBack(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Operator(fixture.Options{}), s.Widget("own", fixture.V1alpha1, 2))
	theirs := s.Theirs("theirs", fixture.V1alpha1, 7)
	s.Try(s.Operator(fixture.Options{Version: 2, Image: e2e.Crashes}), s.Widget("own", fixture.V1, 2)).Is(plan.WentBack)
	s.Has(s.WidgetCRD(), e2e.StoredVersions+"{.spec.versions[*].name}{.spec.conversion.strategy}", `["v1alpha1"]v1alpha1None`)
	s.Has(theirs, "{.spec.size}", "7")
}

func TestARewriteThatAPolicyDeniesIsKnownBeforehand(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized, "v1alpha1"))
	theirs := s.ThingAt("v1alpha1", "theirs", "size: 1")
	s.Kube.Apply(theirs)
	s.Deny("things", "UPDATE", e2e.With(theirs, "spec/size", 2))
	s.Try(s.Things(e2e.Sized, "v1")).Is(plan.Refused).Finds(plan.Error, code.RewriteDenied, "/theirs")
}

func TestScopeAndKindCannotChange(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Sized))
	s.Try(e2e.With(s.Things(e2e.Sized), "spec/scope", "Cluster")).Is(plan.Refused).Finds(plan.Error, code.CRDImmutable, "scope")
}

func TestACRDThatLeavesTheBundleStaysWhileItHasInstances(t *testing.T) {
	s := e2e.NewScene(t)
	crd, settings, theirs := s.Things(e2e.Sized), s.Settings("settings", "1"), s.Thing("theirs", "size: 1")
	s.Apply(crd, settings, s.Thing("own", "size: 1"))
	s.Kube.Apply(theirs)
	s.Apply(settings).Finds(plan.Warning, code.CRDKept, "1 custom resource")
	s.Exists(crd, theirs)
	s.Gone(s.Thing("own", ""))
	s.Steady(settings)
	s.Kube.Delete(theirs)
	s.Apply(settings)
	s.Gone(crd)
}

func TestSharedCRDs(t *testing.T) {
	a := e2e.NewScene(t)
	b := a.Sibling("b")
	a.Apply(a.Things(e2e.Sized))
	b.Apply(a.Things(e2e.Sized)).Step(plan.Claim, e2e.CRDKind)
	b.Apply(a.Things(e2e.Coloured))
	a.Steady(a.Things(e2e.Sized))
	a.Has(a.Things(""), e2e.SpecProperties, `{"colour":{"type":"string"},"size":{"type":"integer"}}`)
	a.Try(a.Things(`shape: {type: string}`)).Is(plan.Refused).Finds(plan.Error, code.CRDConflict, "/b")
	b.Steady(a.Things(e2e.Coloured))

	b.Delete(true).Is(plan.Done)
	a.Exists(a.Things(""))
	a.Apply(a.Things(e2e.Sized)) // The sole claimant gets its own copy.
	a.Has(a.Things(""), e2e.SpecProperties, `{"size":{"type":"integer"}}`)
	a.Delete(true).Is(plan.Done)
	a.Gone(a.Things(""))
}

func TestTheReleaseThatConvertsASharedCRDCannotBeRemoved(t *testing.T) {
	a := e2e.NewScene(t)
	operator := a.Operator(fixture.Options{Version: 2})
	a.Apply(operator)
	b := a.Sibling("b")
	b.Apply(operator[0])
	a.Delete(false).Is(plan.Refused).Finds(plan.Error, code.CRDConflict, "/b", "converts")
}

func TestACRDThatAnotherToolManages(t *testing.T) {
	s := e2e.NewScene(t)
	s.Kube.Apply(s.Things(e2e.Coloured), s.Thing("theirs", "colour: red"))
	if e := s.Apply(s.Things(e2e.Sized), s.Thing("own", "size: 1")).Finds(plan.Warning, code.UsedAsIs); slices.ContainsFunc(e.Writes, e2e.WritesCRD) {
		t.Fatalf("it wrote the CRD: %v", e.Writes)
	}
	s.Steady(s.Things(e2e.Sized), s.Thing("own", "size: 1"))
	s.Try(s.Things(`shape: {type: string}`)).Is(plan.Refused).Finds(plan.Error, code.NotOurs, "--adopt")
	s.Delete(true).Is(plan.Done)
	s.Exists(s.Things(""), s.Thing("theirs", ""))
}

func TestASeedIsLeftToItsController(t *testing.T) {
	s := e2e.NewScene(t)
	seed := func(properties string) e2e.Object {
		return e2e.Annotated(s.Things(properties), "dunnage.dev/policy", "seed")
	}
	s.Apply(seed(e2e.Sized))
	s.Apply(seed(e2e.Coloured))
	s.Has(s.Things(""), e2e.SpecProperties, `{"colour":{"type":"string"},"size":{"type":"integer"}}`)
	s.Kube.Apply(s.Things(`shape: {type: string}`))
	s.Steady(seed(e2e.Coloured))
	s.Has(s.Things(""), e2e.SpecProperties, `{"shape":{"type":"string"}}`)
}

func TestOnlyAndSkipCRDs(t *testing.T) {
	s := e2e.NewScene(t)
	crd, own, settings := s.Things(e2e.Sized), s.Thing("own", "size: 1"), s.Settings("settings", "1")
	s.Options.Scope = dunnage.OnlyCRDs
	s.Apply(crd, own, settings)
	s.Exists(crd)
	s.Gone(own, settings)

	s.Options.Scope = dunnage.SkipCRDs
	s.Apply(s.Things(e2e.Coloured), own, settings)
	s.Has(crd, e2e.SpecProperties, `{"size":{"type":"integer"}}`)
	s.Options.Scope = dunnage.Everything
	s.Steady(crd, own, settings)

	s.Options.Scope = dunnage.OnlyCRDs
	s.Apply(s.Things(e2e.Coloured))
	s.Exists(own, settings)

	s.Options.Scope = dunnage.SkipCRDs
	s.Delete(false).Is(plan.Done)
	s.Exists(crd)
	s.Gone(own, settings)
	s.Apply(crd, own, settings)

	s.Options.Scope = dunnage.OnlyCRDs
	s.Delete(false).Is(plan.Done)
	s.Gone(crd, own)
	s.Exists(settings)
	s.Options.Scope = dunnage.SkipCRDs
	if e := s.Delete(false).Is(plan.Done); e.Revision != 0 {
		t.Fatal("a release with nothing left has a record")
	}
	s.Gone(settings)
}
