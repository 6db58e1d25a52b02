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

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
)

// strictness is "Fail" for a webhook that fails closed and exempts nobody.
const strictness = "{.webhooks[0].failurePolicy}{.webhooks[0].matchConditions[*].name}"

// guardDown stops the backend of a guard on Secrets, and waits until the server refuses them.
func (s *scene) guardDown() {
	s.scale("guard", 0)
	probe := s.one(`{apiVersion: v1, kind: Secret, metadata: {name: probe, namespace: $NS}}`)
	sandboxtest.Eventually(s.T, func() error {
		if err := s.kube.TryApply(probe); !kube.WebhookDown(err) {
			return errors.Join(errors.New("the webhook is not down"), err)
		}
		return nil
	})
}

func TestAWebhookOfTheReleaseDoesNotLockItsRecord(t *testing.T) {
	s := newScene(t)
	guard := s.guard(anyImage, "", "secrets")
	s.apply(guard)
	s.guardDown()
	guard[0] = with(guard[0], "spec/replicas", 2)
	s.apply(guard).finds(plan.Warning, code.WebhookSkipped, "record")
	s.has(guard[2], strictness, "Fail")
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
	s.failSecrets(func() bool { return calls.Add(1) == 1 && kube.Sleep(t.Context(), 4*time.Second) == nil })
	s.apply(guard, s.settings("a", "1")).finds(plan.Warning, code.WebhookSkipped, "record")
	s.has(guard[2], strictness, "Fail")
}

func TestAnExemptionIsShownAndGoesWithItsRun(t *testing.T) {
	for name, run := range map[string]func(s *scene, guard objects) ending{
		"down at the last write": func(s *scene, guard objects) ending {
			s.during(plan.Create, s.guardDown)
			return s.apply(guard, s.settings("a", "1"))
		},
		"a run that stops": func(s *scene, _ objects) ending {
			s.guardDown()
			s.options.Timeout, s.options.NoRollback = 8*time.Second, true
			return s.try(s.guard(neverStart, "", "secrets")).is(plan.Stopped)
		},
		"a run that is interrupted": func(s *scene, _ objects) ending {
			s.guardDown()
			s.during(plan.Update, func() { s.interrupt() })
			e := s.try(s.guard(neverStart, "", "secrets"))
			if !errors.Is(e.err, context.Canceled) {
				s.Errorf("it was not interrupted: %s", e)
			}
			return e
		},
		"a run on CRDs alone": func(s *scene, guard objects) ending {
			s.guardDown()
			s.options.Scope = dunnage.OnlyCRDs
			return s.apply(guard, s.things(coloured))
		},
		"a webhook that is renamed": func(s *scene, guard objects) ending {
			s.guardDown()
			guard[2].Object["webhooks"].([]any)[0].(map[string]any)["name"] = "renamed.example.com"
			e := s.apply(with(guard[0], "spec/replicas", 2), guard[1:])
			s.has(guard[2], "{.webhooks[*].name}", "renamed.example.com")
			return e
		},
		"a release that is forgotten": func(s *scene, _ objects) ending {
			s.guardDown()
			return s.forget().is(plan.Done)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			guard := s.guard(anyImage, "", "secrets")
			s.apply(guard)
			e := run(s, guard).finds(plan.Warning, code.WebhookSkipped, "record")
			if first := e.Plan.Steps[0]; first.Action != plan.Exempt || !strings.Contains(first.Notes[0], "guard.example.com") {
				t.Errorf("the plan begins with %+v", first)
			}
			s.has(guard[2], strictness, "Fail")
		})
	}
}

func TestAKilledRunLeavesTheWebhookClosedToAllElse(t *testing.T) {
	s := newScene(t)
	guard := s.guard(anyImage, "", "secrets, leases")
	guard[2].Object["webhooks"].([]any)[0].(map[string]any)["rules"].([]any)[0].(map[string]any)["apiGroups"] = []any{"*"}
	s.apply(guard)
	s.guardDown()
	guard[0] = with(guard[0], "spec/replicas", 2)
	s.killAt("/deployments/", guard)

	secret := func(name string, kind corev1.SecretType) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: kind}
	}
	other := rest.CopyConfig(s.config)
	other.Impersonate = rest.ImpersonationConfig{UserName: "other", Groups: []string{"system:masters"}}
	own := secret("dunnage.record-chunk.0.0."+s.release.Name, "dunnage.dev/chunk")
	for name, c := range map[string]struct {
		config *rest.Config
		secret *corev1.Secret
		passes bool
	}{
		"this user's record":       {s.config, own, true},
		"another user's record":    {other, own, false},
		"an ordinary Secret":       {s.config, secret("password", ""), false},
		"a Secret with its name":   {s.config, secret(own.Name, ""), false},
		"another release's record": {s.config, secret("dunnage.record.elsewhere", "dunnage.dev/record"), false},
	} {
		secrets := kubernetes.NewForConfigOrDie(c.config).CoreV1().Secrets(s.Namespace)
		_, err := secrets.Create(s.Context(), c.secret, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if c.passes && err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if !c.passes && !kube.WebhookDown(err) {
			t.Errorf("%s gets past the webhook: %v", name, err)
		}
	}
	s.apply(guard)
	s.has(guard[2], strictness, "Fail")
	s.steady(guard)
}

func TestARunThatMayNotExemptItsRecordNamesTheWayOut(t *testing.T) {
	s := newScene(t)
	guard := s.guard(anyImage, "", "secrets")
	s.apply(guard)
	s.guardDown()
	s.failWith(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("not yours")), func(r *http.Request) bool {
		return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "webhookconfigurations/")
	})
	e := s.try(with(guard[0], "spec/replicas", 2), guard[1:]).is(plan.Refused)
	if !strings.Contains(e.err.Error(), "Repair its backend") {
		t.Errorf("it ends with %v", e.err)
	}
}

func TestOnlyAWebhookOnTheRecordNeedsAnExemption(t *testing.T) {
	s := newScene(t)
	e := s.apply(s.guard(anyImage, "", "pods"))
	if slices.ContainsFunc(e.Plan.Steps, func(step plan.Step) bool { return step.Action == plan.Exempt }) {
		t.Errorf("the plan has an exemption: %s", e)
	}
}

func TestAWebhookThatSparesItsOwnNamespaceDoesNotBlockAKey(t *testing.T) {
	s := ownScene(t)
	s.kube.Apply(s.yaml(`{apiVersion: v1, kind: Namespace, metadata: {name: own}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: far}}`)...)
	guard := s.guard(anyImage, "", "secrets")
	guard[2].Object["webhooks"].([]any)[0].(map[string]any)["namespaceSelector"] = map[string]any{"matchExpressions": []any{
		map[string]any{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": []any{s.Namespace}},
	}}
	s.apply(guard)
	s.scale("guard", 0)
	sandboxtest.Eventually(t, func() error {
		if err := s.kube.TryApply(s.one(`{apiVersion: v1, kind: Secret, metadata: {name: probe, namespace: far}}`)); !kube.WebhookDown(err) {
			return errors.Join(errors.New("the webhook is not down"), err)
		}
		return nil
	})
	elsewhere := with(s.settings("a", "1"), "metadata/namespace", "far")
	s.apply(with(guard[0], "spec/replicas", 2), guard[1:], elsewhere).finds(plan.Warning, code.WebhookSkipped, "record")
	s.has(guard[2], strictness, "Fail")
}
