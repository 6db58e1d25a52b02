package dunnage_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

func TestARuleSaysWhenAnObjectIsReady(t *testing.T) {
	s := newScene(t)
	gate := annotated(s.settings("gate", "1"), meta.ReadyKey, "self.data.state == 'open'", meta.FailedKey, "self.data.state == 'broken'")
	after := annotated(s.settings("after", "1"), "config.kubernetes.io/depends-on", "/namespaces/"+s.Namespace+"/ConfigMap/gate")
	set := func(state string) {
		s.kube.Apply(with(with(s.settings("gate", ""), "data/key", nil), "data/state", state))
	}
	// Each wait is answered from outside, as by a controller.
	var answers sync.WaitGroup
	answer := func(state string) {
		var once sync.Once
		s.options.OnEvent = func(e plan.Event) {
			if e.Type == plan.EventWaiting && strings.Contains(e.Message, "no such key: state") {
				once.Do(func() { answers.Go(func() { set(state) }) })
			}
		}
	}
	defer answers.Wait()

	answer("broken")
	s.try(gate, after).is(plan.WentBack).finds(plan.Error, code.NotReady, "self.data.state == 'broken'")
	s.gone(gate, after)
	answer("open")
	s.apply(gate, after).inOrder("PATCH configmaps/gate", "PATCH configmaps/after")
	s.has(gate, "{.data.state}", "open")
	s.steady(gate, after)

	set("closed")
	status, err := s.client.Status(s.Context(), s.release)
	s.check(err)
	i := slices.IndexFunc(status.Objects, func(o plan.ObjectStatus) bool { return o.Ref.Name == "gate" })
	if got := status.Objects[i]; status.Health != plan.Progressing || !strings.Contains(got.Message, "does not hold yet") {
		t.Fatalf("the release is %s, and the object %+v", status.Health, got)
	}
}

func TestARuleReplacesTheUsualJudgement(t *testing.T) {
	s := newScene(t)
	s.apply(annotated(s.deployment("standby", neverStart), meta.ReadyKey, "self.status.updatedReplicas == 1"))
	// A kind with no status is otherwise never waited for.
	s.try(s.things(sized), annotated(s.thing("a", "size: 1"), meta.FailedKey, "self.spec.size == 1")).is(plan.WentBack).finds(plan.Error, code.NotReady, "Thing")
}

func TestARuleThatDoesNotCompileIsRefused(t *testing.T) {
	s := newScene(t)
	s.try(s.settings("fine", "1"), annotated(s.settings("a", "1"), meta.ReadyKey, "status.ready"), annotated(s.things(sized), meta.FailedKey, "true")).is(plan.Refused).
		finds(plan.Error, code.InvalidHint, meta.ReadyKey, "undeclared reference to 'status'").finds(plan.Error, code.InvalidHint, "a CRD is ready once")
}
