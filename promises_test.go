package dunnage_test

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
	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestPromise1OneRun(t *testing.T) {
	s := newScene(t)
	widget, gadget := s.Widget("a", fixture.V1alpha1, 3), s.Gadget("b")
	all := []any{widget, gadget, s.Operator(fixture.Options{Version: 2, Webhooks: true, Gadgets: true, InjectCA: true})}
	s.apply(all...).finds(plan.Warning, code.RuntimeKind, "Gadget").
		inOrder("PATCH /clusterrolebindings/", "PATCH /deployments/operator", "PATCH /widgets/a")
	s.has(widget, fmt.Sprintf("{.metadata.annotations.%s}", strings.ReplaceAll(s.Mark(), ".", `\.`)), "true")
	s.has(s.Widget("a", fixture.V1, 0), "{.spec.dimensions.size} {.status.conditions[0].status}", "3 True")
	s.exists(gadget)
	s.steady(all...)
	s.wantStates(plan.Succeeded)
}

func TestPromise2CheckedBeforeWritten(t *testing.T) {
	s := newScene(t)
	s.kube.Apply(s.settings("taken", "theirs"))
	elsewhere := with(with(s.deployment("far", anyImage), "metadata/namespace", s.Namespace+"-new"), "spec/replicaz", 1)
	s.try(s.things(`size: {type: integer, x-kubernetes-validations: [{rule: "self < 10", message: too large}]}`),
		s.thing("typed", "size: large"), s.thing("unknown", "sise: 1"), s.thing("ruled", "size: 11"), s.thing("good", "size: 1"),
		s.namespace(s.Namespace+"-new"), elsewhere, with(s.deployment("near", anyImage), "spec/selector/matchLabels/app", "other"),
		s.settings("taken", "ours"), with(s.settings("lost", "x"), "metadata/namespace", "nowhere"), s.Gadget("orphan"),
	).is(plan.Refused).
		finds(plan.Error, code.InvalidObject, "/typed", "spec.size", "stdin:").
		finds(plan.Error, code.InvalidObject, "/unknown", "spec.sise").
		finds(plan.Error, code.InvalidObject, "/ruled", "too large").
		finds(plan.Error, code.InvalidObject, "/far", "spec.replicaz: unknown field").
		finds(plan.Error, code.InvalidObject, "/near", "does not match").
		finds(plan.Error, code.NotOurs, "/taken", "--adopt").
		finds(plan.Error, code.NoNamespace, "nowhere").
		finds(plan.Error, code.UnknownKind, "Gadget", "capture")

	s.plan(s.Operator(fixture.Options{Webhooks: true, Gadgets: true}), s.Widget("a", fixture.V1alpha1, -1), s.Gadget("b")).
		finds(plan.Unchecked, code.NotValidated, "webhook", "Widget").
		finds(plan.Unchecked, code.NotValidated, "not registered", "Gadget")
}

func TestPromise3NoSilentLoss(t *testing.T) {
	s := newScene(t)
	s.apply(s.things(coloured))
	theirs := s.thing("theirs", "size: 1, colour: red")
	s.kube.Apply(theirs, s.thing("plain", "size: 2"))

	s.options.Confirm = func(context.Context, *plan.Plan) error { return nil }
	s.try(s.things(sized)).is(plan.Refused).finds(plan.Error, code.FieldInUse, "spec.colour", "1 of 2", "/theirs", "--allow")
	s.allow(code.FieldInUse, "another.example.com")
	s.try(s.things(sized)).is(plan.Refused)
	s.has(theirs, "{.spec.colour}", "red")

	s.allow(code.FieldInUse, "things."+s.Group)
	e := s.apply(s.things(sized)).finds(plan.Accepted, code.FieldInUse)
	s.kube.Await(theirs, "{.spec.colour}", "")
	s.has(theirs, "{.spec.size}", "1")

	s.kube.Delete(theirs)
	s.restore(e, backup.Options{WithCRDs: true})
	s.has(theirs, "{.spec.colour}", "red")
}

// restore brings back the first backup of a run.
func (s *scene) restore(e ending, options backup.Options) {
	s.Helper()
	if len(e.Backups) == 0 {
		s.Fatal("the run made no backup")
	}
	c, err := kube.New(s.config)
	s.check(err)
	namespace, name, _ := strings.Cut(e.Backups[0], "/")
	saved, err := backup.Open(s.Context(), c, namespace, name)
	s.check(err)
	p, err := backup.Check(s.Context(), c, saved, options)
	s.check(err)
	_, err = backup.Restore(s.Context(), p, backup.RestoreOptions{Target: backup.Target{Namespace: namespace}})
	s.check(err)
}

func TestPromise4AFailedRunGoesBack(t *testing.T) {
	s := newScene(t)
	crd, settings, app := s.things(sized), s.settings("settings", "1"), s.deployment("app", anyImage)
	s.try(crd, settings, s.thing("a", "size: 1"), s.deployment("app", crashes)).is(plan.WentBack).
		finds(plan.Error, code.NotReady, "keeps crashing", "event: BackOff", "crashes on purpose")
	s.gone(crd, settings, app)
	secrets, err := s.kube.Core.CoreV1().Secrets(s.Namespace).List(t.Context(), metav1.ListOptions{})
	if s.check(err); len(secrets.Items) > 0 {
		t.Fatalf("a failed first install left %d Secrets", len(secrets.Items))
	}

	old := []any{crd, settings, app, s.thing("a", "size: 1"), s.settings("dropped", "1")}
	s.apply(old...)
	dropped := s.uid(s.settings("dropped", ""))
	added := s.settings("added", "1")
	s.try(s.things(coloured), s.settings("settings", "2"), s.deployment("app", crashes), s.thing("a", "size: 1, colour: red"), added).is(plan.WentBack)
	s.has(crd, specProperties, `{"size":{"type":"integer"}}`)
	s.has(settings, "{.data.key}", "1")
	s.has(app, image, anyImage)
	s.has(s.thing("a", ""), "{.spec}", `{"size":1}`)
	if s.gone(added); s.uid(s.settings("dropped", "")) != dropped {
		t.Fatal("a run that failed pruned an object")
	}
	s.wantStates(plan.Succeeded, plan.Failed, plan.Succeeded)
	s.steady(old...)
}

// kill lets n writes reach the server, and then ends the run with no further request.
func (s *scene) kill(n int, run func() ending) (killed bool) {
	var writes atomic.Int64
	s.onRequest(func(r *http.Request) error {
		counts := isWrite(r) && !strings.Contains(r.URL.Path, "/leases")
		if writes.Load() > int64(n) || counts && writes.Add(1) > int64(n) {
			s.interrupt()
			return errors.New("killed")
		}
		return nil
	})
	run()
	s.onRequest(nil)
	return writes.Load() > int64(n)
}

func TestPromise5AKilledRunIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	type stage struct {
		name string
		run  func(*scene) ending
		then func(*scene)
	}
	old := func(s *scene) []any {
		return []any{s.things(sized, "v1alpha1"), s.thingAt("v1alpha1", "own", "size: 1"), s.settings("old", "1")}
	}
	next := func(s *scene) []any {
		return []any{s.things(coloured), s.thing("own", "size: 2"), s.settings("new", "1")}
	}
	stages := []stage{
		{"install", func(s *scene) ending { return s.try(old(s)...) }, func(s *scene) {
			s.steady(old(s)...)
			s.kube.Apply(s.thingAt("v1alpha1", "theirs", "size: 7"))
		}},
		{"upgrade", func(s *scene) ending { return s.try(next(s)...) }, func(s *scene) {
			s.steady(next(s)...)
			s.gone(s.settings("old", ""))
			s.has(s.things(""), storedVersions, `["v1"]`)
			s.has(s.thing("theirs", ""), "{.spec.size}", "7")
			s.kube.Apply(s.thing("theirs", "size: 8"))
			s.options.Instances = dunnage.DeleteInstances
		}},
		{"delete", func(s *scene) ending { return s.delete(true) }, func(s *scene) { s.gone(s.things(""), s.settings("new", "")) }},
	}
	// Each scene is killed at the same write of all three runs. The longest, the upgrade, has about twenty.
	const writes = 26
	for n := 1; n <= writes; n++ {
		t.Run(fmt.Sprint("after write ", n), func(t *testing.T) {
			s := newScene(t)
			for _, stage := range stages {
				if s.kill(n, func() ending { return stage.run(s) }) && n == writes {
					t.Errorf("the %s has more than %d writes, so some were not tried", stage.name, writes)
				}
				s.expireLease()
				if e := stage.run(s); e.err != nil && (stage.name != "delete" || !errors.Is(e.err, dunnage.ErrNotFound)) {
					t.Fatalf("the %s was killed, and the next run gave %s", stage.name, e)
				}
				stage.then(s)
			}
		})
	}
}

// expireLease shortens the wait for a killed run's lock. Another test waits it out.
func (s *scene) expireLease() {
	s.check(s.kube.Core.CoordinationV1().Leases(s.Namespace).DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

func TestPromise6RemovalStrandsNothing(t *testing.T) {
	s := newScene(t)
	operator := s.Operator(fixture.Options{Version: 2, Webhooks: true, Gadgets: true})
	s.apply(operator, s.Widget("own", fixture.V1alpha1, 1), s.Gadget("gadget"))
	theirs := s.theirs("theirs", fixture.V1, 1)

	s.delete(true).is(plan.Refused).finds(plan.Error, code.ForeignInstances, "/theirs", "--instances delete")
	s.options.Instances = dunnage.DeleteInstances
	e := s.delete(true).is(plan.Done).
		inOrder("DELETE /widgets/", "DELETE /customresourcedefinitions/widgets", "DELETE webhookconfigurations/", "DELETE /deployments/operator", "DELETE /clusterrolebindings/")
	for _, name := range []string{"own", "theirs", "gadget"} {
		s.cleanedUp(name, true)
	}
	if s.gone(append(operator, theirs, s.workloadOf("own"))...); len(e.Backups) != 1 {
		t.Fatalf("backups: %v", e.Backups)
	}
	s.exists(s.GadgetCRD())
	if e := s.delete(true); !errors.Is(e.err, dunnage.ErrNotFound) {
		t.Fatal(e)
	}
}

func TestPromise7ItTouchesOnlyWhatIsItsOwn(t *testing.T) {
	s := newScene(t)
	a, b, replaced := s.settings("a", "1"), s.settings("b", "1"), s.settings("replaced", "1")
	s.apply(a, b, replaced, s.namespace(s.Namespace))
	s.has(s.namespace(s.Namespace), `{.metadata.labels.dunnage\.dev/release}`, "")

	// Others add a field, and put an object of their own under a name of the release's, labels and all.
	s.kube.Apply(with(with(a, "data", nil), "data/extra", "theirs"))
	impostor := with(replaced, "metadata/labels", s.live(replaced).GetLabels())
	s.kube.Delete(replaced)
	s.kube.Apply(impostor)
	s.apply(with(a, "data/key", "2"), b, s.namespace(s.Namespace)).finds(plan.Warning, code.ObjectKept, "/replaced")
	s.has(a, "{.data}", `{"extra":"theirs","key":"2"}`)
	s.exists(replaced)

	other := s.sibling("other")
	other.options.Adopt = true
	other.try(b).is(plan.Refused).finds(plan.Error, code.NotOurs, "/app")

	s.delete(true).is(plan.Done)
	s.gone(a, b)
	s.exists(replaced, s.namespace(s.Namespace))
}
