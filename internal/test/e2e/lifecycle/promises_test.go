package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/command/restore"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestPromise1OneRun(t *testing.T) {
	s := e2e.NewScene(t)
	widget, gadget := s.Widget("a", fixture.V1alpha1, 3), s.Gadget("b")
	all := []any{widget, gadget, s.Operator(fixture.Options{Version: 2, Webhooks: true, Gadgets: true, InjectCA: true})}
	s.Apply(all...).Finds(plan.Warning, code.RuntimeKind, "Gadget").
		InOrder("PATCH /clusterrolebindings/", "PATCH /deployments/operator", "PATCH /widgets/a")
	s.Has(widget, fmt.Sprintf("{.metadata.annotations.%s}", strings.ReplaceAll(s.Mark(), ".", `\.`)), "true")
	s.Has(s.Widget("a", fixture.V1, 0), "{.spec.dimensions.size} {.status.conditions[0].status}", "3 True")
	s.Exists(gadget)
	s.Steady(all...)
	s.WantStates(plan.Succeeded)
}

func TestPromise2CheckedBeforeWritten(t *testing.T) {
	s := e2e.NewScene(t)
	s.Kube.Apply(s.Settings("taken", "theirs"))
	elsewhere := e2e.With(e2e.With(s.Deployment("far", e2e.AnyImage), "metadata/namespace", s.Namespace+"-new"), "spec/replicaz", 1)
	s.Try(s.Things(`size: {type: integer, x-kubernetes-validations: [{rule: "self < 10", message: too large}]}`),
		s.Thing("typed", "size: large"), s.Thing("unknown", "sise: 1"), s.Thing("ruled", "size: 11"), s.Thing("good", "size: 1"),
		s.NamespaceNamed(s.Namespace+"-new"), elsewhere, e2e.With(s.Deployment("near", e2e.AnyImage), "spec/selector/matchLabels/app", "other"),
		s.Settings("taken", "ours"), e2e.With(s.Settings("lost", "x"), "metadata/namespace", "nowhere"), s.Gadget("orphan"),
	).Is(plan.Refused).
		Finds(plan.Error, code.InvalidObject, "/typed", "spec.size", "stdin:").
		Finds(plan.Error, code.InvalidObject, "/unknown", "spec.sise").
		Finds(plan.Error, code.InvalidObject, "/ruled", "too large").
		Finds(plan.Error, code.InvalidObject, "/far", "spec.replicaz: unknown field").
		Finds(plan.Error, code.InvalidObject, "/near", "does not match").
		Finds(plan.Error, code.NotOurs, "/taken", "--adopt").
		Finds(plan.Error, code.NoNamespace, "nowhere").
		Finds(plan.Error, code.UnknownKind, "Gadget", "capture")

	s.Plan(s.Operator(fixture.Options{Webhooks: true, Gadgets: true}), s.Widget("a", fixture.V1alpha1, -1), s.Gadget("b")).
		Finds(plan.Unchecked, code.NotValidated, "webhook", "Widget").
		Finds(plan.Unchecked, code.NotValidated, "not registered", "Gadget")
}

func TestPromise3NoSilentLoss(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Things(e2e.Coloured))
	theirs := s.Thing("theirs", "size: 1, colour: red")
	s.Kube.Apply(theirs, s.Thing("plain", "size: 2"))

	s.Options.Confirm = func(context.Context, *plan.Plan) error { return nil }
	s.Try(s.Things(e2e.Sized)).Is(plan.Refused).Finds(plan.Error, code.FieldInUse, "spec.colour", "1 of 2", "/theirs", "--allow")
	s.Allow(code.FieldInUse, "another.example.com")
	s.Try(s.Things(e2e.Sized)).Is(plan.Refused)
	s.Has(theirs, "{.spec.colour}", "red")

	s.Allow(code.FieldInUse, "things."+s.Group)
	e := s.Apply(s.Things(e2e.Sized)).Finds(plan.Accepted, code.FieldInUse)
	s.Kube.Await(theirs, "{.spec.colour}", "")
	s.Has(theirs, "{.spec.size}", "1")

	s.Kube.Delete(theirs)
	s.Restore(e, restore.Options{WithCRDs: true})
	s.Has(theirs, "{.spec.colour}", "red")
}

func TestPromise4AFailedRunRollsBack(t *testing.T) {
	s := e2e.NewScene(t)
	crd, settings, app := s.Things(e2e.Sized), s.Settings("settings", "1"), s.Deployment("app", e2e.AnyImage)
	s.Try(crd, settings, s.Thing("a", "size: 1"), s.Deployment("app", e2e.Crashes)).Is(plan.WentBack).
		Finds(plan.Error, code.NotReady, "keeps crashing", "event: BackOff", "crashes on purpose")
	s.Gone(crd, settings, app)
	secrets, err := s.Kube.Core.CoreV1().Secrets(s.Namespace).List(t.Context(), metav1.ListOptions{})
	if s.Check(err); len(secrets.Items) > 0 {
		t.Fatalf("a failed first install left %d Secrets", len(secrets.Items))
	}

	old := []any{crd, settings, app, s.Thing("a", "size: 1"), s.Settings("dropped", "1")}
	s.Apply(old...)
	dropped := s.UID(s.Settings("dropped", ""))
	added := s.Settings("added", "1")
	s.Try(s.Things(e2e.Coloured), s.Settings("settings", "2"), s.Deployment("app", e2e.Crashes), s.Thing("a", "size: 1, colour: red"), added).Is(plan.WentBack)
	s.Has(crd, e2e.SpecProperties, `{"size":{"type":"integer"}}`)
	s.Has(settings, "{.data.key}", "1")
	s.Has(app, e2e.Image, e2e.AnyImage)
	s.Has(s.Thing("a", ""), "{.spec}", `{"size":1}`)
	if s.Gone(added); s.UID(s.Settings("dropped", "")) != dropped {
		t.Fatal("a run that failed pruned an object")
	}
	s.WantStates(plan.Succeeded, plan.Failed, plan.Succeeded)
	s.Steady(old...)
}

// kill lets n writes reach the server, and then ends the run with no further request.
func kill(s *e2e.Scene, n int, run func() e2e.Ending) (killed bool) {
	var writes atomic.Int64
	s.OnRequest(func(r *http.Request) error {
		counts := e2e.IsWrite(r) && !strings.Contains(r.URL.Path, "/leases")
		if writes.Load() > int64(n) || counts && writes.Add(1) > int64(n) {
			s.Interrupt()
			return errors.New("killed")
		}
		return nil
	})
	run()
	s.OnRequest(nil)
	return writes.Load() > int64(n)
}

func TestPromise5AKilledRunIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	type stage struct {
		name string
		run  func(*e2e.Scene) e2e.Ending
		then func(*e2e.Scene)
	}
	old := func(s *e2e.Scene) []any {
		return []any{s.Things(e2e.Sized, "v1alpha1"), s.ThingAt("v1alpha1", "own", "size: 1"), s.Settings("old", "1")}
	}
	next := func(s *e2e.Scene) []any {
		return []any{s.Things(e2e.Coloured), s.Thing("own", "size: 2"), s.Settings("new", "1")}
	}
	stages := []stage{
		{"install", func(s *e2e.Scene) e2e.Ending { return s.Try(old(s)...) }, func(s *e2e.Scene) {
			s.Steady(old(s)...)
			s.Kube.Apply(s.ThingAt("v1alpha1", "theirs", "size: 7"))
		}},
		{"upgrade", func(s *e2e.Scene) e2e.Ending { return s.Try(next(s)...) }, func(s *e2e.Scene) {
			s.Steady(next(s)...)
			s.Gone(s.Settings("old", ""))
			s.Has(s.Things(""), e2e.StoredVersions, `["v1"]`)
			s.Has(s.Thing("theirs", ""), "{.spec.size}", "7")
			s.Kube.Apply(s.Thing("theirs", "size: 8"))
			s.Options.Instances = dunnage.DeleteInstances
		}},
		{"delete", func(s *e2e.Scene) e2e.Ending { return s.Delete(true) }, func(s *e2e.Scene) { s.Gone(s.Things(""), s.Settings("new", "")) }},
	}
	// Each scene is killed at the same write of all three runs. The longest, the upgrade, has about twenty.
	const writes = 26
	for n := 1; n <= writes; n++ {
		t.Run(fmt.Sprint("after write ", n), func(t *testing.T) {
			s := e2e.NewScene(t)
			for _, stage := range stages {
				if kill(s, n, func() e2e.Ending { return stage.run(s) }) && n == writes {
					t.Errorf("the %s has more than %d writes, so some were not tried", stage.name, writes)
				}
				s.ExpireLease()
				if e := stage.run(s); e.Err != nil && (stage.name != "delete" || !errors.Is(e.Err, dunnage.ErrNotFound)) {
					t.Fatalf("the %s was killed, and the next run gave %s", stage.name, e)
				}
				stage.then(s)
			}
		})
	}
}

func TestPromise6RemovalLeavesNothingStuck(t *testing.T) {
	s := e2e.NewScene(t)
	operator := s.Operator(fixture.Options{Version: 2, Webhooks: true, Gadgets: true})
	s.Apply(operator, s.Widget("own", fixture.V1alpha1, 1), s.Gadget("gadget"))
	theirs := s.Theirs("theirs", fixture.V1, 1)

	s.Delete(true).Is(plan.Refused).Finds(plan.Error, code.ForeignInstances, "/theirs", "--instances delete")
	s.Options.Instances = dunnage.DeleteInstances
	e := s.Delete(true).Is(plan.Done).
		InOrder("DELETE /widgets/", "DELETE /customresourcedefinitions/widgets", "DELETE webhookconfigurations/", "DELETE /deployments/operator", "DELETE /clusterrolebindings/")
	for _, name := range []string{"own", "theirs", "gadget"} {
		s.WantCleanedUp(name, true)
	}
	if s.Gone(append(operator, theirs, s.WorkloadOf("own"))...); len(e.Backups) != 1 {
		t.Fatalf("backups: %v", e.Backups)
	}
	s.Exists(s.GadgetCRD())
	if e := s.Delete(true); !errors.Is(e.Err, dunnage.ErrNotFound) {
		t.Fatal(e)
	}
}

func TestPromise7ItTouchesOnlyWhatTheReleaseManages(t *testing.T) {
	s := e2e.NewScene(t)
	a, b, replaced := s.Settings("a", "1"), s.Settings("b", "1"), s.Settings("replaced", "1")
	s.Apply(a, b, replaced, s.NamespaceNamed(s.Namespace))
	s.Has(s.NamespaceNamed(s.Namespace), `{.metadata.labels.dunnage\.dev/release}`, "")

	// Others add a field, and put an object of their own under a name of the release's, labels and all.
	s.Kube.Apply(e2e.With(e2e.With(a, "data", nil), "data/extra", "theirs"))
	impostor := e2e.With(replaced, "metadata/labels", s.Live(replaced).GetLabels())
	s.Kube.Delete(replaced)
	s.Kube.Apply(impostor)
	s.Apply(e2e.With(a, "data/key", "2"), b, s.NamespaceNamed(s.Namespace)).Finds(plan.Warning, code.ObjectKept, "/replaced")
	s.Has(a, "{.data}", `{"extra":"theirs","key":"2"}`)
	s.Exists(replaced)

	other := s.Sibling("other")
	other.Options.Adopt = true
	other.Try(b).Is(plan.Refused).Finds(plan.Error, code.NotOurs, "/app")

	s.Delete(true).Is(plan.Done)
	s.Gone(a, b)
	s.Exists(replaced, s.NamespaceNamed(s.Namespace))
}
