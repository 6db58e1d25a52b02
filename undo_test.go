package dunnage_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// edit changes a ConfigMap as a person or a controller would.
func (s *scene) edit(name, patch string) {
	_, err := s.kube.Core.CoreV1().ConfigMaps(s.Namespace).Patch(s.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "someone"})
	s.check(err)
}

// killAt ends a run just before its first write to a path with this part.
func (s *scene) killAt(part string, parts ...any) {
	var dead atomic.Bool
	s.onRequest(func(r *http.Request) error {
		if dead.Load() || isWrite(r) && strings.Contains(r.URL.Path, part) {
			dead.Store(true)
			return errors.New("killed")
		}
		return nil
	})
	s.try(parts...).is(plan.Stopped)
	s.onRequest(nil)
	s.expireLease()
}

func TestGoingBackReturnsTheFieldsThatTheFailedRunTookFromOthers(t *testing.T) {
	s := newScene(t)
	app := s.deployment("app", anyImage)
	old := objects{s.settings("a", "1"), with(app, "spec/replicas", nil), s.deployment("counted", anyImage)}
	s.apply(old)
	s.edit("a", `{"data":{"licence":"theirs"}}`)
	s.scale("app", 4)
	s.scale("counted", 3)
	s.try(with(old[0], "data/licence", "ours"), with(app, "spec/replicas", 2), with(old[2], "spec/replicas", 2), s.job("bad", crashes)).is(plan.WentBack)
	s.has(old[0], "{.data.licence}", "theirs")
	s.has(app, "{.spec.replicas}", "4")
	s.has(old[2], "{.spec.replicas}", "3")
	s.steady(old)
}

func TestARollbackKeepsWhatOthersWroteSinceTheAdoption(t *testing.T) {
	s := newScene(t)
	s.apply(s.settings("a", "1"))
	s.kube.Apply(s.settings("b", "old"))
	s.options.Adopt = true
	s.apply(s.settings("a", "1"), s.settings("b", "new"))
	s.edit("b", `{"data":{"generated":"precious"}}`)
	if e := s.rollback(0).is(plan.Done); len(e.Backups) != 1 || len(e.step(plan.Restore, "ConfigMap").Changes) == 0 {
		t.Errorf("no backup, or no changes in the plan: %s", e)
	}
	s.has(s.settings("b", ""), "{.data}", `{"generated":"precious","key":"old"}`)
}

func TestAnAdoptionThatDoesNotSucceedLosesNothing(t *testing.T) {
	for name, fail := range map[string]func(*scene, object){
		"the object is deleted to be recreated, and that fails": func(s *scene, ours object) {
			s.kube.Apply(with(s.settings("b", "theirs"), "immutable", true))
			s.allow(code.ImmutableField, "b")
			s.onRequest(func(r *http.Request) error {
				if isWrite(r) && r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "configmaps/b") && r.URL.Query().Has("force") {
					return errors.New("refused")
				}
				return nil
			})
			s.try(ours).is(plan.WentBack)
		},
		"the same, and the answer to its return is lost": func(s *scene, ours object) {
			s.kube.Apply(with(s.settings("b", "theirs"), "immutable", true))
			s.allow(code.ImmutableField, "b")
			var lost atomic.Bool
			s.onRequest(func(r *http.Request) error {
				switch {
				case isWrite(r) && strings.HasSuffix(r.URL.Path, "configmaps/b") && r.URL.Query().Has("force"):
					return errors.New("refused")
				case isWrite(r) && r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/configmaps") && !lost.Swap(true):
					return errors.Join(io.ErrUnexpectedEOF, s.kube.Core.CoreV1().RESTClient().Post().AbsPath(r.URL.Path).Body(r.Body).Do(r.Context()).Error())
				}
				return nil
			})
			if s.try(ours).is(plan.WentBack); !lost.Load() {
				s.Error("it was not created anew")
			}
		},
		"it stops, and is rolled back": func(s *scene, ours object) {
			s.options.NoRollback = true
			s.try(ours, s.job("bad", crashes)).is(plan.Stopped)
			s.rollback(0).is(plan.Done)
			s.gone(s.job("bad", ""))
		},
		"it stops, and is deleted": func(s *scene, ours object) {
			s.options.NoRollback = true
			s.try(ours, s.job("bad", crashes)).is(plan.Stopped)
			s.delete(false).is(plan.Done)
		},
		"it is killed, the object changes, and the next try fails": func(s *scene, ours object) {
			s.kube.Apply(s.settings("b", "earlier"))
			s.killAt("configmaps/b", ours)
			s.kube.Apply(s.settings("b", "theirs"))
			s.try(ours, s.job("bad", crashes)).is(plan.WentBack)
		},
		"the object appears during the run": func(s *scene, ours object) {
			s.kube.Delete(ours)
			s.during(plan.Create, func() { s.kube.Apply(s.settings("b", "theirs")) })
			s.try(ours, s.job("bad", crashes)).finds(plan.Error, code.NotOurs)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.kube.Apply(s.settings("b", "theirs"))
			s.options.Adopt = true
			fail(s, s.settings("b", "ours"))
			s.has(s.settings("b", ""), "{.data.key}{.metadata.labels}", "theirs")
		})
	}
}

func TestGoingBackAfterAMissedProgressDeadline(t *testing.T) {
	s := newScene(t)
	s.apply(with(s.deployment("app", anyImage), "spec/progressDeadlineSeconds", 60))
	s.try(with(s.deployment("app", neverStart), "spec/progressDeadlineSeconds", 2)).is(plan.WentBack).finds(plan.Error, code.NotReady, "deadline")
}

func TestAScopedRunThatFailsKeepsTheRestInTheRecord(t *testing.T) {
	s := newScene(t)
	s.options.NoRollback = true
	s.try(s.things(sized), s.settings("a", "1"), s.job("bad", crashes)).is(plan.Stopped)
	s.options.NoRollback, s.options.Scope = false, dunnage.SkipCRDs
	s.try(s.things(sized), s.settings("a", "2"), s.job("worse", crashes)).is(plan.WentBack)
	s.gone(s.settings("a", ""))
	s.options.Scope = dunnage.Everything
	s.delete(true).is(plan.Done)
	s.gone(s.things(""))
}

func TestAKilledInstallTakesTheDefaultAccountOfItsOwnNamespace(t *testing.T) {
	s := newScene(t)
	account := s.one(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: $NS-b}, automountServiceAccountToken: false}`)
	s.killAt("serviceaccounts", s.namespace(s.Namespace+"-b"), account)
	s.kube.Await(account, "{.metadata.name}", "default")
	s.apply(s.namespace(s.Namespace+"-b"), account)
}

func TestAKilledChangeOfVersionsIsReversedOrFinished(t *testing.T) {
	v1, v2, v3 := fixture.Options{}, fixture.Options{Version: 2}, fixture.Options{Version: 2, OnlyV1: true}
	const oldSize, newSize = "{.spec.size}", "{.spec.dimensions.size}"
	for name, flow := range map[string]func(*scene){
		"an upgrade is rolled back": func(s *scene) {
			s.killAt("/deployments/", s.Operator(v2))
			s.rollback(0).is(plan.Done)
			s.has(s.Widget("w", fixture.V1alpha1, 0), oldSize, "3")
		},
		"a downgrade is rolled back": func(s *scene) {
			s.apply(s.Operator(v2))
			s.killAt("/deployments/", s.Operator(v1))
			s.rollback(0).is(plan.Done)
			s.has(s.Widget("w", fixture.V1, 0), newSize, "3")
		},
		"a migration is finished": func(s *scene) {
			s.apply(s.Operator(v2))
			s.killAt("/widgets/w", s.Operator(v3))
			s.apply(s.Operator(v3))
			s.has(s.Widget("w", fixture.V1, 0), newSize, "3")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.apply(s.Operator(v1))
			s.theirs("w", fixture.V1alpha1, 3)
			flow(s)
		})
	}
}
