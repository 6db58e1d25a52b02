package cluster_test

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
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestAWebhookOnPodsComesAfterItsBackendAndBeforeOtherWorkloads(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Guard(e2e.AnyImage, "", "pods"), s.Deployment("app", e2e.AnyImage)).
		InOrder("PATCH /deployments/guard", "PATCH webhookconfigurations/", "PATCH /deployments/app")
}

func TestAHookMayBeWhatAStalledRunNeeds(t *testing.T) {
	s := e2e.NewScene(t)
	s.Options.Timeout = 12 * time.Second
	ingress := s.One(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web, namespace: $NS}, spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}}`)
	// The hook stands in for whatever the webhook lacks, here its backend.
	s.During(plan.RunHook, func() { s.Kube.Apply(s.Deployment("guard", e2e.AnyImage)) })
	s.Apply(s.Guard(e2e.AnyImage, "networking.k8s.io", "ingresses")[1:], ingress, e2e.Hook(s.Job("patch", e2e.AnyImage), "post-install", "0", "")).
		InOrder("PATCH /jobs/patch", "PATCH /ingresses/web")
}

func TestWhatIsKeptKeepsItsWebhook(t *testing.T) {
	s := e2e.NewScene(t)
	var kept e2e.Objects
	for _, o := range s.Guard(e2e.AnyImage, "networking.k8s.io", "ingresses") {
		kept = append(kept, e2e.Annotated(o, "helm.sh/resource-policy", "keep"))
	}
	s.Apply(s.Settings("a", "1"), kept)
	s.Apply(s.Settings("a", "1"))
	s.Exists(kept...)
}

func TestCRDsAloneDoNotMoveStorageAheadOfTheirConverter(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Operator(fixture.Options{}))
	s.Theirs("w", fixture.V1alpha1, 3)
	s.Try(s.Operator(fixture.Options{Version: 2, ScaledToZero: true})).Is(plan.Refused).Finds(plan.Error, code.ControllerDown, "conversion")
	s.Options.Scope = dunnage.OnlyCRDs
	s.Try(s.Operator(fixture.Options{Version: 2})).Is(plan.Refused).Finds(plan.Error, code.ControllerDown, "conversion")

	// The old controller answers behind that Service, and cannot convert.
	s.Options.Scope = dunnage.Everything
	s.Apply(s.Operator(fixture.Options{Webhooks: true}))
	s.Options.Scope, s.Options.Timeout = dunnage.OnlyCRDs, 8*time.Second
	e := s.Try(s.Operator(fixture.Options{Version: 2, Webhooks: true})).Is(plan.WentBack)
	if slices.ContainsFunc(e.Writes, func(w string) bool { return strings.Contains(w, "/widgets/w") }) {
		t.Fatal("it wrote an instance")
	}
	s.Has(s.WidgetCRD(), e2e.StoredVersions, `["v1alpha1"]`)
}

// A Pod that a rollout has replaced closes the connections that the API server still holds to it.
func TestAWebhookThatHangsUpIsAskedAgain(t *testing.T) {
	s := e2e.NewScene(t)
	s.Apply(s.Operator(fixture.Options{Version: 2, Webhooks: true}))
	s.Theirs("theirs", fixture.V1, 7)
	downgrade := s.Operator(fixture.Options{})
	hangUp := func(cause string, when func(*http.Request) bool) {
		failed := apierrors.NewInternalError(fmt.Errorf(`failed calling webhook "w.example.com": failed to call webhook: Post "https://w": %s`, cause))
		s.FailWith(failed, func(r *http.Request) bool {
			return strings.HasPrefix(r.URL.Path, "/apis/"+s.Group+"/") && strings.Contains(r.URL.Path, "/widgets") && when(r)
		})
	}
	for _, cause := range []string{"EOF", "write: broken pipe", "read: connection reset by peer", "http2: client connection lost",
		"http2: server sent GOAWAY and closed the connection", "http: server closed idle connection"} {
		hangUp(cause, everyOther())
		if e := s.Plan(downgrade); e.Plan.Findings.Refused() {
			t.Errorf("after %q: %s", cause, e)
		}
	}
	hangUp("EOF", func(*http.Request) bool { return true })
	s.Try(downgrade).Is(plan.Refused).Finds(plan.Error, code.Unreadable, "does not answer")
}
