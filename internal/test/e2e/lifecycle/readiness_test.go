package lifecycle_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestARuleSaysWhenAnObjectIsReady(t *testing.T) {
	s := e2e.NewScene(t)
	gate := e2e.Annotated(s.Settings("gate", "1"), meta.ReadyKey, "self.data.state == 'open'", meta.FailedKey, "self.data.state == 'broken'")
	after := e2e.Annotated(s.Settings("after", "1"), "config.kubernetes.io/depends-on", "/namespaces/"+s.Namespace+"/ConfigMap/gate")
	set := func(state string) {
		s.Kube.Apply(e2e.With(e2e.With(s.Settings("gate", ""), "data/key", nil), "data/state", state))
	}
	// Each wait is answered from outside, as by a controller.
	var answers sync.WaitGroup
	answer := func(state string) {
		var once sync.Once
		s.Options.OnEvent = func(e plan.Event) {
			if e.Type == plan.EventWaiting && strings.Contains(e.Message, "no such key: state") {
				once.Do(func() { answers.Go(func() { set(state) }) })
			}
		}
	}
	defer answers.Wait()

	answer("broken")
	s.Try(gate, after).Is(plan.WentBack).Finds(plan.Error, code.NotReady, "self.data.state == 'broken'")
	s.Gone(gate, after)
	answer("open")
	s.Apply(gate, after).InOrder("PATCH configmaps/gate", "PATCH configmaps/after")
	s.Has(gate, "{.data.state}", "open")
	s.Steady(gate, after)

	set("closed")
	status, err := s.Client.Status(s.Context(), s.Release)
	s.Check(err)
	i := slices.IndexFunc(status.Objects, func(o plan.ObjectStatus) bool { return o.Ref.Name == "gate" })
	if got := status.Objects[i]; status.Health != plan.Progressing || !strings.Contains(got.Message, "does not hold yet") {
		t.Fatalf("the release is %s, and the object %+v", status.Health, got)
	}
}

func TestARuleReplacesTheUsualJudgement(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(e2e.Annotated(s.Deployment("standby", e2e.NeverStart), meta.ReadyKey, "self.status.updatedReplicas == 1"))
	// A kind with no status is otherwise never waited for.
	s.Try(s.Things(e2e.Sized), e2e.Annotated(s.Thing("a", "size: 1"), meta.FailedKey, "self.spec.size == 1")).Is(plan.WentBack).Finds(plan.Error, code.NotReady, "Thing")
}

func TestARuleThatDoesNotCompileIsRefused(t *testing.T) {
	s := e2e.NewScene(t)
	s.Try(s.Settings("fine", "1"), e2e.Annotated(s.Settings("a", "1"), meta.ReadyKey, "status.ready"), e2e.Annotated(s.Things(e2e.Sized), meta.FailedKey, "true")).Is(plan.Refused).
		Finds(plan.Error, code.InvalidHint, meta.ReadyKey, "undeclared reference to 'status'").Finds(plan.Error, code.InvalidHint, "a CRD is ready once")
}
