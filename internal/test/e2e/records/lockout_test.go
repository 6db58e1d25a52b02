package records_test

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
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// strictness is "Fail" for a webhook that fails closed and exempts nobody.
const strictness = "{.webhooks[0].failurePolicy}{.webhooks[0].matchConditions[*].name}"

// guardDown stops the backend of a guard on Secrets, and waits until the server refuses them.
func guardDown(s *e2e.Scene) {
	s.Scale("guard", 0)
	probe := s.One(`{apiVersion: v1, kind: Secret, metadata: {name: probe, namespace: $NS}}`)
	sandboxtest.Eventually(s.T, func() error {
		if err := s.Kube.TryApply(probe); !kube.WebhookDown(err) {
			return errors.Join(errors.New("the webhook is not down"), err)
		}
		return nil
	})
}

func TestAWebhookOfTheReleaseDoesNotLockItsRecord(t *testing.T) {
	s := e2e.NewScene(t)
	guard := s.Guard(e2e.AnyImage, "", "secrets")
	s.Apply(guard)
	guardDown(s)
	guard[0] = e2e.With(guard[0], "spec/replicas", 2)
	s.Apply(guard).Finds(plan.Warning, code.WebhookSkipped, "record")
	s.Has(guard[2], strictness, "Fail")
	guardDown(s)
	s.Delete(false).Is(plan.Done)
	s.Gone(guard...)

	s.Options.Timeout = 8 * time.Second
	s.Try(s.Guard(e2e.NeverStart, "", "secrets")).Is(plan.WentBack)
	s.Gone(guard...)
}

// failSecrets has the guard's call fail for the updates of Secrets that fails picks.
func failSecrets(s *e2e.Scene, fails func() bool) {
	down := apierrors.NewInternalError(errors.New(`failed calling webhook "guard.example.com": no endpoints available for service "guard"`))
	s.FailWith(down, func(r *http.Request) bool {
		return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/secrets/") && fails()
	})
}

func TestAWebhookThatFailsForAMomentIsNotSkipped(t *testing.T) {
	s := e2e.NewScene(t)
	guard := s.Guard(e2e.AnyImage, "", "secrets")
	s.Apply(guard)
	var calls atomic.Int32
	failSecrets(s, func() bool { return calls.Add(1)%3 != 0 })
	e := s.Apply(guard, s.Settings("a", "1"))
	if calls.Load() < 6 || slices.ContainsFunc(e.Writes, func(w string) bool { return strings.Contains(w, "webhookconfigurations") }) {
		t.Errorf("after %d calls: %s", calls.Load(), e)
	}
}

func TestAWebhookThatHangsIsSkippedAfterOneCall(t *testing.T) {
	s := e2e.NewScene(t)
	guard := s.Guard(e2e.AnyImage, "", "secrets")
	s.Apply(guard)
	var calls atomic.Int32
	failSecrets(s, func() bool { return calls.Add(1) == 1 && kube.Sleep(t.Context(), 4*time.Second) == nil })
	s.Apply(guard, s.Settings("a", "1")).Finds(plan.Warning, code.WebhookSkipped, "record")
	s.Has(guard[2], strictness, "Fail")
}

func TestAnExemptionIsShownAndGoesWithItsRun(t *testing.T) {
	for name, run := range map[string]func(s *e2e.Scene, guard e2e.Objects) e2e.Ending{
		"down at the last write": func(s *e2e.Scene, guard e2e.Objects) e2e.Ending {
			s.During(plan.Create, func() { guardDown(s) })
			return s.Apply(guard, s.Settings("a", "1"))
		},
		"a run that stops": func(s *e2e.Scene, _ e2e.Objects) e2e.Ending {
			guardDown(s)
			s.Options.Timeout, s.Options.NoRollback = 8*time.Second, true
			broken := s.Guard(e2e.NeverStart, "", "secrets")
			return s.Try(e2e.With(broken[0], "spec/replicas", 2), broken[1:]).Is(plan.Stopped)
		},
		"a run that is interrupted": func(s *e2e.Scene, _ e2e.Objects) e2e.Ending {
			guardDown(s)
			s.During(plan.Update, func() { s.Interrupt() })
			e := s.Try(s.Guard(e2e.NeverStart, "", "secrets"))
			if !errors.Is(e.Err, context.Canceled) {
				s.Errorf("it was not interrupted: %s", e)
			}
			return e
		},
		"a run on CRDs alone": func(s *e2e.Scene, guard e2e.Objects) e2e.Ending {
			guardDown(s)
			s.Options.Scope = dunnage.OnlyCRDs
			return s.Apply(guard, s.Things(e2e.Coloured))
		},
		"a webhook that is renamed": func(s *e2e.Scene, guard e2e.Objects) e2e.Ending {
			guardDown(s)
			guard[2].Object["webhooks"].([]any)[0].(map[string]any)["name"] = "renamed.example.com"
			e := s.Apply(e2e.With(guard[0], "spec/replicas", 2), guard[1:])
			s.Has(guard[2], "{.webhooks[*].name}", "renamed.example.com")
			return e
		},
		"a release that is forgotten": func(s *e2e.Scene, _ e2e.Objects) e2e.Ending {
			guardDown(s)
			return s.Forget().Is(plan.Done)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.NewScene(t)
			guard := s.Guard(e2e.AnyImage, "", "secrets")
			s.Apply(guard)
			e := run(s, guard).Finds(plan.Warning, code.WebhookSkipped, "record")
			if first := e.Plan.Steps[0]; first.Action != plan.Exempt || !strings.Contains(first.Notes[0], "guard.example.com") {
				t.Errorf("the plan begins with %+v", first)
			}
			s.Has(guard[2], strictness, "Fail")
		})
	}
}

func TestAKilledRunLeavesTheWebhookClosedToAllElse(t *testing.T) {
	s := e2e.NewScene(t)
	guard := s.Guard(e2e.AnyImage, "", "secrets, leases")
	guard[2].Object["webhooks"].([]any)[0].(map[string]any)["rules"].([]any)[0].(map[string]any)["apiGroups"] = []any{"*"}
	s.Apply(guard)
	guardDown(s)
	guard[0] = e2e.With(guard[0], "spec/replicas", 2)
	s.KillAt("/deployments/", guard)

	secret := func(name string, kind corev1.SecretType) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Type: kind}
	}
	other := rest.CopyConfig(s.Config)
	other.Impersonate = rest.ImpersonationConfig{UserName: "other", Groups: []string{"system:masters"}}
	own := secret("dunnage.record-chunk.0.0."+s.Release.Name, "dunnage.dev/chunk")
	for name, c := range map[string]struct {
		config *rest.Config
		secret *corev1.Secret
		passes bool
	}{
		"this user's record":       {s.Config, own, true},
		"another user's record":    {other, own, false},
		"an ordinary Secret":       {s.Config, secret("password", ""), false},
		"a Secret with its name":   {s.Config, secret(own.Name, ""), false},
		"another release's record": {s.Config, secret("dunnage.record.elsewhere", "dunnage.dev/record"), false},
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
	s.Apply(guard)
	s.Has(guard[2], strictness, "Fail")
	s.Steady(guard)
}

func TestARunThatMayNotExemptItsRecordNamesTheWayOut(t *testing.T) {
	s := e2e.NewScene(t)
	guard := s.Guard(e2e.AnyImage, "", "secrets")
	s.Apply(guard)
	guardDown(s)
	s.FailWith(apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("not yours")), func(r *http.Request) bool {
		return r.Method == http.MethodPut && strings.Contains(r.URL.Path, "webhookconfigurations/")
	})
	e := s.Try(e2e.With(guard[0], "spec/replicas", 2), guard[1:]).Is(plan.Refused)
	if !strings.Contains(e.Err.Error(), "Repair its backend") {
		t.Errorf("it ends with %v", e.Err)
	}
}

func TestOnlyAWebhookOnTheRecordNeedsAnExemption(t *testing.T) {
	s := e2e.NewScene(t)
	e := s.Apply(s.Guard(e2e.AnyImage, "", "pods"))
	if slices.ContainsFunc(e.Plan.Steps, func(step plan.Step) bool { return step.Action == plan.Exempt }) {
		t.Errorf("the plan has an exemption: %s", e)
	}
}

func TestAWebhookThatSparesItsOwnNamespaceDoesNotBlockAKey(t *testing.T) {
	s := e2e.NewIsolatedScene(t)
	s.Kube.Apply(s.YAML(`{apiVersion: v1, kind: Namespace, metadata: {name: own}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: far}}`)...)
	guard := s.Guard(e2e.AnyImage, "", "secrets")
	guard[2].Object["webhooks"].([]any)[0].(map[string]any)["namespaceSelector"] = map[string]any{"matchExpressions": []any{
		map[string]any{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": []any{s.Namespace}},
	}}
	s.Apply(guard)
	s.Scale("guard", 0)
	sandboxtest.Eventually(t, func() error {
		if err := s.Kube.TryApply(s.One(`{apiVersion: v1, kind: Secret, metadata: {name: probe, namespace: far}}`)); !kube.WebhookDown(err) {
			return errors.Join(errors.New("the webhook is not down"), err)
		}
		return nil
	})
	elsewhere := e2e.With(s.Settings("a", "1"), "metadata/namespace", "far")
	s.Apply(e2e.With(guard[0], "spec/replicas", 2), guard[1:], elsewhere).Finds(plan.Warning, code.WebhookSkipped, "record")
	s.Has(guard[2], strictness, "Fail")
}
