package records_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// denier returns a webhook, with a running backend, that denies these operations on resources of the scene's namespace.
func denier(s *e2e.Scene, failurePolicy, operations, resources string) e2e.Object {
	backend := s.Operator(fixture.Options{Webhooks: true})
	s.Sibling("backend").Apply(backend)
	i := slices.IndexFunc(backend, func(o e2e.Object) bool { return o.GetKind() == "ValidatingWebhookConfiguration" })
	webhooks, _, _ := unstructured.NestedSlice(backend[i].Object, "webhooks")
	ca, _, _ := unstructured.NestedString(webhooks[0].(map[string]any), "clientConfig", "caBundle")
	return s.One(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: teams.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: %s,
  clientConfig: {service: {namespace: $NS, name: %s, path: /deny}, caBundle: %s},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
  rules: [{apiGroups: ["*"], apiVersions: [v1], resources: [%s], operations: [%s]}]}]}`,
		failurePolicy, fixture.Name, ca, resources, operations)
}

// awaitDenial waits until the server refuses a new Secret.
func awaitDenial(s *e2e.Scene) {
	sandboxtest.Eventually(s.T, func() error {
		_, err := cluster(s).Create(s.Context(), meta.Core("secrets"), s.SecretWith("probe", "1"), kube.Write{DryRun: true})
		if !kube.Denied(err) {
			return errors.Join(errors.New("the webhook is not in force"), err)
		}
		return nil
	})
}

// withDenier returns a release whose second revision has brought a webhook that denies its record and lock.
func withDenier(t *testing.T, failurePolicy string) (s *e2e.Scene, webhook e2e.Object) {
	s = e2e.NewScene(t)
	webhook = denier(s, failurePolicy, "CREATE, UPDATE, DELETE", "secrets, leases")
	s.Apply(s.Settings("a", "1"))
	s.Try(s.Settings("a", "2"), webhook) // The server may learn of the webhook before the run records its end, or after.
	awaitDenial(s)
	return s, webhook
}

func TestAnOrdinaryRunObeysTheDenialOfItsOwnWebhook(t *testing.T) {
	s, webhook := withDenier(t, "Fail")
	if e := s.Try(s.Settings("a", "3"), webhook).Is(plan.Refused); !kube.Denied(e.Err) {
		t.Errorf("the denial is not final: %s", e)
	}
	s.Has(webhook, strictness, "Fail")
	s.Has(s.Settings("a", ""), "{.data.key}", "2")
}

func TestAWebhookThatDeniesTheRecordDoesNotKeepItselfInPlace(t *testing.T) {
	for name, c := range map[string]struct {
		failurePolicy string
		run           func(*e2e.Scene) e2e.Ending
	}{
		"rollback":            {"Fail", func(s *e2e.Scene) e2e.Ending { return s.Rollback(1) }},
		"rollback, fail-open": {"Ignore", func(s *e2e.Scene) e2e.Ending { return s.Rollback(1) }},
		"pruned":              {"Fail", func(s *e2e.Scene) e2e.Ending { return s.Try(s.Settings("a", "3")) }},
		"deleted":             {"Fail", func(s *e2e.Scene) e2e.Ending { return s.Delete(false) }},
	} {
		t.Run(name, func(t *testing.T) {
			s, webhook := withDenier(t, c.failurePolicy)
			c.run(s).Is(plan.Done).Finds(plan.Warning, code.WebhookSkipped, "has denied a write")
			s.Gone(webhook)
		})
	}
}

func TestAWebhookThatDeniesTheRecordDoesNotBlockTheAutomaticRollback(t *testing.T) {
	s := e2e.NewScene(t)
	webhook := denier(s, "Ignore", "CREATE, UPDATE", "secrets")
	s.Apply(s.Settings("a", "1"))
	s.Options.Timeout = 3 * time.Second
	// The run is not to record its failure before the server knows of the webhook.
	var written atomic.Bool
	s.OnRequest(func(r *http.Request) error {
		if e2e.IsWrite(r) && strings.Contains(r.URL.Path, "/validatingwebhookconfigurations/") && r.Method == http.MethodPatch {
			written.Store(true)
		} else if e2e.IsWrite(r) && strings.Contains(r.URL.Path, "/secrets/") && written.Swap(false) {
			awaitDenial(s)
		}
		return nil
	})
	s.Try(s.Settings("a", "2"), webhook, s.Deployment("stuck", e2e.NeverStart)).Is(plan.WentBack).
		Finds(plan.Warning, code.WebhookSkipped, "has denied a write")
	s.Gone(webhook)
	s.WantStates(plan.Succeeded, plan.Failed, plan.Succeeded)
}

func TestAWebhookThatDeniesOnlyDeletesDoesNotKeepTheLockOfARollback(t *testing.T) {
	s := e2e.NewScene(t)
	webhook := denier(s, "Fail", "DELETE", "leases")
	s.Apply(s.Settings("a", "1"), webhook)
	s.Apply(s.Settings("a", "2"), webhook)
	s.Rollback(1).Is(plan.Done).Finds(plan.Warning, code.WebhookSkipped, "has denied a write")
	s.Gone(s.One(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: dunnage.lock.app, namespace: $NS}}`))
	s.Has(webhook, strictness, "Fail")
}
