package lifecycle_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestGoingBackReturnsTheFieldsThatTheFailedRunTookFromOthers(t *testing.T) {
	s := e2e.NewScene(t)
	app := s.Deployment("app", e2e.AnyImage)
	old := e2e.Objects{s.Settings("a", "1"), e2e.With(app, "spec/replicas", nil), s.Deployment("counted", e2e.AnyImage)}
	s.Apply(old)
	s.Edit("a", `{"data":{"licence":"theirs"}}`)
	s.Scale("app", 4)
	s.Scale("counted", 3)
	s.Try(e2e.With(old[0], "data/licence", "ours"), e2e.With(app, "spec/replicas", 2), e2e.With(old[2], "spec/replicas", 2), s.Job("bad", e2e.Crashes)).Is(plan.WentBack)
	s.Has(old[0], "{.data.licence}", "theirs")
	s.Has(app, "{.spec.replicas}", "4")
	s.Has(old[2], "{.spec.replicas}", "3")
	s.Steady(old)
}

func TestARollbackKeepsWhatOthersWroteSinceTheAdoption(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Settings("a", "1"))
	s.Kube.Apply(s.Settings("b", "old"))
	s.Options.Adopt = true
	s.Apply(s.Settings("a", "1"), s.Settings("b", "new"))
	s.Edit("b", `{"data":{"generated":"precious"}}`)
	if e := s.Rollback(0).Is(plan.Done); len(e.Backups) != 1 || len(e.Step(plan.Restore, "ConfigMap").Changes) == 0 {
		t.Errorf("no backup, or no changes in the plan: %s", e)
	}
	s.Has(s.Settings("b", ""), "{.data}", `{"generated":"precious","key":"old"}`)
}

func TestAnAdoptionThatDoesNotSucceedLosesNothing(t *testing.T) {
	for name, fail := range map[string]func(*e2e.Scene, e2e.Object){
		"the object is deleted to be recreated, and that fails": func(s *e2e.Scene, ours e2e.Object) {
			s.Kube.Apply(e2e.With(s.Settings("b", "theirs"), "immutable", true))
			s.Allow(code.ImmutableField, "b")
			s.OnRequest(func(r *http.Request) error {
				if e2e.IsWrite(r) && r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "configmaps/b") && r.URL.Query().Has("force") {
					return errors.New("refused")
				}
				return nil
			})
			s.Try(ours).Is(plan.WentBack)
		},
		"the same, and the answer to its return is lost": func(s *e2e.Scene, ours e2e.Object) {
			s.Kube.Apply(e2e.With(s.Settings("b", "theirs"), "immutable", true))
			s.Allow(code.ImmutableField, "b")
			var lost atomic.Bool
			s.OnRequest(func(r *http.Request) error {
				switch {
				case e2e.IsWrite(r) && strings.HasSuffix(r.URL.Path, "configmaps/b") && r.URL.Query().Has("force"):
					return errors.New("refused")
				case e2e.IsWrite(r) && r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/configmaps") && !lost.Swap(true):
					return errors.Join(io.ErrUnexpectedEOF, s.Kube.Core.CoreV1().RESTClient().Post().AbsPath(r.URL.Path).Body(r.Body).Do(r.Context()).Error())
				}
				return nil
			})
			if s.Try(ours).Is(plan.WentBack); !lost.Load() {
				s.Error("it was not created anew")
			}
		},
		"it stops, and is rolled back": func(s *e2e.Scene, ours e2e.Object) {
			s.Options.NoRollback = true
			s.Try(ours, s.Job("bad", e2e.Crashes)).Is(plan.Stopped)
			s.Rollback(0).Is(plan.Done)
			s.Gone(s.Job("bad", ""))
		},
		"it stops, and is deleted": func(s *e2e.Scene, ours e2e.Object) {
			s.Options.NoRollback = true
			s.Try(ours, s.Job("bad", e2e.Crashes)).Is(plan.Stopped)
			s.Delete(false).Is(plan.Done)
		},
		"it is killed, the object changes, and the next try fails": func(s *e2e.Scene, ours e2e.Object) {
			s.Kube.Apply(s.Settings("b", "earlier"))
			s.KillAt("configmaps/b", ours)
			s.Kube.Apply(s.Settings("b", "theirs"))
			s.Try(ours, s.Job("bad", e2e.Crashes)).Is(plan.WentBack)
		},
		"the object appears during the run": func(s *e2e.Scene, ours e2e.Object) {
			s.Kube.Delete(ours)
			s.During(plan.Create, func() { s.Kube.Apply(s.Settings("b", "theirs")) })
			s.Try(ours, s.Job("bad", e2e.Crashes)).Finds(plan.Error, code.NotOurs)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Kube.Apply(s.Settings("b", "theirs"))
			s.Options.Adopt = true
			fail(s, s.Settings("b", "ours"))
			s.Has(s.Settings("b", ""), "{.data.key}{.metadata.labels}", "theirs")
		})
	}
}

func TestGoingBackAfterAMissedProgressDeadline(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(e2e.With(s.Deployment("app", e2e.AnyImage), "spec/progressDeadlineSeconds", 60))
	s.Try(e2e.With(s.Deployment("app", e2e.NeverStart), "spec/progressDeadlineSeconds", 2)).Is(plan.WentBack).Finds(plan.Error, code.NotReady, "deadline")
}

func TestAScopedRunThatFailsKeepsTheRestInTheRecord(t *testing.T) {
	s := e2e.NewScene(t)
	s.Options.NoRollback = true
	s.Try(s.Things(e2e.Sized), s.Settings("a", "1"), s.Job("bad", e2e.Crashes)).Is(plan.Stopped)
	s.Options.NoRollback, s.Options.Scope = false, dunnage.SkipCRDs
	s.Try(s.Things(e2e.Sized), s.Settings("a", "2"), s.Job("worse", e2e.Crashes)).Is(plan.WentBack)
	s.Gone(s.Settings("a", ""))
	s.Options.Scope = dunnage.Everything
	s.Delete(true).Is(plan.Done)
	s.Gone(s.Things(""))
}

func TestAKilledInstallTakesTheDefaultAccountOfItsOwnNamespace(t *testing.T) {
	s := e2e.NewScene(t)
	account := s.One(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: $NS-b}, automountServiceAccountToken: false}`)
	s.KillAt("serviceaccounts", s.NamespaceNamed(s.Namespace+"-b"), account)
	s.Kube.Await(account, "{.metadata.name}", "default")
	s.Apply(s.NamespaceNamed(s.Namespace+"-b"), account)
}

func TestAKilledChangeOfVersionsIsReversedOrFinished(t *testing.T) {
	v1, v2, v3 := fixture.Options{}, fixture.Options{Version: 2}, fixture.Options{Version: 2, OnlyV1: true}
	const oldSize, newSize = "{.spec.size}", "{.spec.dimensions.size}"
	for name, flow := range map[string]func(*e2e.Scene){
		"an upgrade is rolled back": func(s *e2e.Scene) {
			s.KillAt("/deployments/", s.Operator(v2))
			s.Rollback(0).Is(plan.Done)
			s.Has(s.Widget("w", fixture.V1alpha1, 0), oldSize, "3")
		},
		"a downgrade is rolled back": func(s *e2e.Scene) {
			s.Apply(s.Operator(v2))
			s.KillAt("/deployments/", s.Operator(v1))
			s.Rollback(0).Is(plan.Done)
			s.Has(s.Widget("w", fixture.V1, 0), newSize, "3")
		},
		"a migration is finished": func(s *e2e.Scene) {
			s.Apply(s.Operator(v2))
			s.KillAt("/widgets/w", s.Operator(v3))
			s.Apply(s.Operator(v3))
			s.Has(s.Widget("w", fixture.V1, 0), newSize, "3")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			s.Apply(s.Operator(v1))
			s.Theirs("w", fixture.V1alpha1, 3)
			flow(s)
		})
	}
}
