package dunnage_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

const failurePolicy = "{.webhooks[0].failurePolicy}"

// guardDown stops the backend of a guard on Secrets, and waits until the server refuses them.
func (s *scene) guardDown() {
	s.scale("guard", 0)
	probe := s.one(`{apiVersion: v1, kind: Secret, metadata: {name: probe, namespace: $NS}}`)
	sandboxtest.Eventually(s.T, func() error {
		if err := s.kube.TryApply(probe); !cluster.WebhookDown(err) {
			return errors.Join(errors.New("the webhook is not down"), err)
		}
		return nil
	})
}

// withPolicy returns a guard with another failure policy, or none.
func withPolicy(guard objects, policy any) objects {
	configuration := guard[2].DeepCopy()
	webhook := configuration.Object["webhooks"].([]any)[0].(map[string]any)
	if webhook["failurePolicy"] = policy; policy == nil {
		delete(webhook, "failurePolicy")
	}
	return objects{guard[0], guard[1], configuration}
}

func TestAWebhookOfTheReleaseDoesNotLockItsRecord(t *testing.T) {
	s := newScene(t)
	guard := s.guard(anyImage, "", "secrets")
	s.apply(guard)
	s.guardDown()
	guard[0] = with(guard[0], "spec/replicas", 2)
	s.apply(guard).finds(plan.Warning, code.WebhookSkipped, "record")
	s.has(guard[2], failurePolicy, "Fail")
	s.guardDown()
	s.delete(false).is(plan.Done)
	s.gone(guard...)

	s.options.Timeout = 8 * time.Second
	s.try(s.guard(neverStart, "", "secrets")).is(plan.WentBack)
	s.gone(guard...)
}

// failSecrets has the guard's call fail for the updates of Secrets that fails picks.
func (s *scene) failSecrets(fails func() bool) {
	down := apierrors.NewInternalError(errors.New(`failed calling webhook "guard.example.com": no endpoints available for service "guard"`))
	s.failWith(down, func(r *http.Request) bool {
		return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/secrets/") && fails()
	})
}

func TestAWebhookThatFailsForAMomentIsNotSkipped(t *testing.T) {
	s := newScene(t)
	guard := s.guard(anyImage, "", "secrets")
	s.apply(guard)
	var calls atomic.Int32
	s.failSecrets(func() bool { return calls.Add(1)%3 != 0 })
	e := s.apply(guard, s.settings("a", "1"))
	if calls.Load() < 6 || slices.ContainsFunc(e.writes, func(w string) bool { return strings.Contains(w, "webhookconfigurations") }) {
		t.Errorf("after %d calls: %s", calls.Load(), e)
	}
}

func TestAWebhookThatHangsIsSkippedAfterOneCall(t *testing.T) {
	s := newScene(t)
	guard := s.guard(anyImage, "", "secrets")
	s.apply(guard)
	var calls atomic.Int32
	s.failSecrets(func() bool { return calls.Add(1) == 1 && cluster.Sleep(t.Context(), 4*time.Second) == nil })
	s.apply(guard, s.settings("a", "1")).finds(plan.Warning, code.WebhookSkipped, "record")
	s.has(guard[2], failurePolicy, "Fail")
}

func TestASkippedWebhookIsAsTheBundleHasItWhenTheRunEnds(t *testing.T) {
	for name, c := range map[string]struct {
		installed any
		run       func(s *scene, guard objects) ending
		want      string
	}{
		"down at the last write": {"Fail", func(s *scene, guard objects) ending {
			s.during(plan.Create, s.guardDown)
			return s.apply(guard, s.settings("a", "1"))
		}, "Fail"},
		"a run that stops": {"Fail", func(s *scene, guard objects) ending {
			s.guardDown()
			s.options.Timeout, s.options.NoRollback = 8*time.Second, true
			return s.try(s.guard(neverStart, "", "secrets")).is(plan.Stopped)
		}, "Fail"},
		"a run that is interrupted": {"Fail", func(s *scene, guard objects) ending {
			s.guardDown()
			s.during(plan.Update, func() { s.interrupt() })
			e := s.try(s.guard(neverStart, "", "secrets"))
			if !errors.Is(e.err, context.Canceled) {
				s.Errorf("it was not interrupted: %s", e)
			}
			return e
		}, "Fail"},
		"a run on CRDs alone": {"Fail", func(s *scene, guard objects) ending {
			s.guardDown()
			s.options.Scope = dunnage.OnlyCRDs
			return s.apply(guard, s.things(coloured))
		}, "Fail"},
		"a bundle that gives no policy": {nil, func(s *scene, guard objects) ending {
			s.guardDown()
			return s.apply(with(guard[0], "spec/replicas", 2), guard[1:])
		}, "Fail"},
		"a bundle that now lets it be skipped": {"Fail", func(s *scene, guard objects) ending {
			s.guardDown()
			return s.apply(with(guard[0], "spec/replicas", 2), withPolicy(guard, "Ignore")[1:])
		}, "Ignore"},
		"such a bundle that is not reached": {"Fail", func(s *scene, _ objects) ending {
			s.guardDown()
			s.during(plan.RunHook, func() { s.interrupt() })
			return s.try(withPolicy(s.guard(anyImage, "", "secrets"), "Ignore"), hook(s.job("first", anyImage), "pre-upgrade", "0", ""))
		}, "Fail"},
		"a release that is forgotten": {"Fail", func(s *scene, _ objects) ending {
			s.guardDown()
			return s.forget().is(plan.Done)
		}, "Fail"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			guard := withPolicy(s.guard(anyImage, "", "secrets"), c.installed)
			s.apply(guard)
			c.run(s, guard).finds(plan.Warning, code.WebhookSkipped, "record")
			s.has(guard[2], failurePolicy, c.want)
		})
	}
}

func TestAWebhookThatStaysSkippedIsReported(t *testing.T) {
	s := newScene(t)
	guard := s.guard(anyImage, "", "secrets")
	s.apply(guard)
	var updates atomic.Int32
	s.failWith(apierrors.NewBadRequest("not now"), func(r *http.Request) bool {
		return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "webhookconfigurations/") && updates.Add(1) > 1
	})
	s.during(plan.Create, s.guardDown)
	s.apply(guard, s.settings("a", "1")).finds(plan.Warning, code.WebhookSkipped, "may still have", "not now")
	s.apply(with(guard[0], "spec/replicas", 2), guard[1:])
	s.has(guard[2], failurePolicy, "Fail")
}

func TestTheNextRunRestoresAWebhookThatAKilledOneSkipped(t *testing.T) {
	for name, policy := range map[string]any{"the bundle gives the policy": "Fail", "it is the default": nil} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			guard := withPolicy(s.guard(anyImage, "", "secrets"), policy)
			s.apply(guard)
			s.guardDown()
			guard[0] = with(guard[0], "spec/replicas", 2)
			s.killAt("/deployments/", guard)
			s.has(guard[2], failurePolicy, "Ignore")
			s.apply(guard)
			s.has(guard[2], failurePolicy, "Fail")
			s.steady(guard)
		})
	}
}

func TestAnAdoptedWebhookGoesBackWithItsOwnPolicy(t *testing.T) {
	s := newScene(t)
	guard := s.guard(anyImage, "", "secrets")
	s.apply(guard[:2])
	s.kube.Apply(withPolicy(guard, "Ignore")[2])
	s.options.Adopt = true
	s.apply(guard)
	s.guardDown()
	s.rollback(0).is(plan.Done).finds(plan.Warning, code.WebhookSkipped, "record")
	s.has(guard[2], failurePolicy, "Ignore")
}

func TestARunThatHasLostItsLockLeavesTheWebhookToTheNext(t *testing.T) {
	s := newScene(t)
	guard := s.guard(anyImage, "", "secrets")
	s.apply(guard)
	s.guardDown()
	s.during(plan.RunHook, s.expireLease)
	s.try(guard, hook(s.job("first", neverStart), "pre-upgrade", "0", "")).is(plan.Stopped).finds(plan.Warning, code.WebhookSkipped, "may still have")
	s.has(guard[2], failurePolicy, "Ignore")
}
