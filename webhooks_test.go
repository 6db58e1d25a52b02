package dunnage_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// guard returns a Deployment, its Service, and a fail-closed webhook with no CA on resources of the scene's namespace.
func (s *scene) guard(image, group, resources string) objects {
	return append(objects{s.deployment("guard", image)}, s.yaml(fmt.Sprintf(
		`{apiVersion: v1, kind: Service, metadata: {name: guard, namespace: $NS}, spec: {selector: {app: guard}, ports: [{port: 443}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [{name: guard.example.com,
  admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 2, failurePolicy: Fail, clientConfig: {service: {namespace: $NS, name: guard}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
  rules: [{apiGroups: [%q], apiVersions: ["*"], resources: [%s], operations: [CREATE, UPDATE]}]}]}`, group, resources))...)
}

func TestAWebhookOnPodsComesAfterItsBackendAndBeforeOtherWorkloads(t *testing.T) {
	s := newScene(t)
	s.apply(s.guard(anyImage, "", "pods"), s.deployment("app", anyImage)).
		inOrder("PATCH /deployments/guard", "PATCH webhookconfigurations/", "PATCH /deployments/app")
}

func TestAHookMayBeWhatAStalledRunNeeds(t *testing.T) {
	s := newScene(t)
	s.options.Timeout = 12 * time.Second
	ingress := s.one(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: $NS}, spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}`)
	// The hook stands in for whatever the webhook lacks, here its backend.
	s.during(plan.RunHook, func() { s.kube.Apply(s.deployment("guard", anyImage)) })
	s.apply(s.guard(anyImage, "networking.k8s.io", "ingresses")[1:], ingress, hook(s.job("patch", anyImage), "post-install", "0", "")).
		inOrder("PATCH /jobs/patch", "PATCH /ingresses/web")
}

func TestWhatIsKeptKeepsItsWebhook(t *testing.T) {
	s := newScene(t)
	var kept objects
	for _, o := range s.guard(anyImage, "networking.k8s.io", "ingresses") {
		kept = append(kept, annotated(o, "helm.sh/resource-policy", "keep"))
	}
	s.apply(s.settings("a", "1"), kept)
	s.apply(s.settings("a", "1"))
	s.exists(kept...)
}

func TestCRDsAloneDoNotMoveStorageAheadOfTheirConverter(t *testing.T) {
	s := newScene(t)
	s.apply(s.Operator(fixture.Options{}))
	s.theirs("w", fixture.V1alpha1, 3)
	s.try(s.Operator(fixture.Options{Version: 2, ScaledToZero: true})).is(plan.Refused).finds(plan.Error, code.ControllerDown, "conversion")
	s.options.Scope = dunnage.OnlyCRDs
	s.try(s.Operator(fixture.Options{Version: 2})).is(plan.Refused).finds(plan.Error, code.ControllerDown, "conversion")

	// The old controller answers behind that Service, and cannot convert.
	s.options.Scope = dunnage.Everything
	s.apply(s.Operator(fixture.Options{Webhooks: true}))
	s.options.Scope, s.options.Timeout = dunnage.OnlyCRDs, 8*time.Second
	e := s.try(s.Operator(fixture.Options{Version: 2, Webhooks: true})).is(plan.WentBack)
	if slices.ContainsFunc(e.writes, func(w string) bool { return strings.Contains(w, "/widgets/w") }) {
		t.Fatal("it wrote an instance")
	}
	s.has(s.widgetCRD(), storedVersions, `["v1alpha1"]`)
}

// A Pod that a rollout has replaced closes the connections that the API server still holds to it.
func TestAWebhookThatHangsUpIsAskedAgain(t *testing.T) {
	s := newScene(t)
	s.apply(s.Operator(fixture.Options{Version: 2, Webhooks: true}))
	s.theirs("theirs", fixture.V1, 7)
	downgrade := s.Operator(fixture.Options{})
	hangUp := func(cause string, when func(*http.Request) bool) {
		failed := apierrors.NewInternalError(fmt.Errorf(`failed calling webhook "w.example.com": failed to call webhook: Post "https://w": %s`, cause))
		s.failWith(failed, func(r *http.Request) bool {
			return strings.HasPrefix(r.URL.Path, "/apis/"+s.Group+"/") && strings.Contains(r.URL.Path, "/widgets") && when(r)
		})
	}
	for _, cause := range []string{"EOF", "write: broken pipe", "read: connection reset by peer", "http2: client connection lost",
		"http2: server sent GOAWAY and closed the connection", "http: server closed idle connection"} {
		hangUp(cause, everyOther())
		if e := s.plan(downgrade); e.Plan.Findings.Refused() {
			t.Errorf("after %q: %s", cause, e)
		}
	}
	hangUp("EOF", func(*http.Request) bool { return true })
	s.try(downgrade).is(plan.Refused).finds(plan.Error, code.Unreadable, "does not answer")
}
