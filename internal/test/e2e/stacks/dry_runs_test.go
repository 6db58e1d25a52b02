package stacks_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
)

func TestANewCRDIsTriedAgainOnlyIfAnEarlierReleaseChangesAdmission(t *testing.T) {
	const matchesCRDs = `{apiGroups: [apiextensions.k8s.io], apiVersions: [v1], resources: [customresourcedefinitions], operations: [CREATE]}`
	const policy = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS},
  spec: {matchConstraints: {resourceRules: [` + matchesCRDs + `]}, validations: [{expression: "true"}]}}`
	// The selector keeps the webhook, which has no backend, from the CRDs of other tests.
	const webhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: crds.$GROUP, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Ignore, timeoutSeconds: 1,
    objectSelector: {matchLabels: {scene: $NS}}, clientConfig: {url: "https://127.0.0.1:1"}, rules: [` + matchesCRDs + `]}]}`
	for name, c := range map[string]struct {
		earlier string
		dryRuns int32
	}{
		"a ConfigMap": {`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}`, 1},
		"a policy":    {policy, 2},
		"a webhook":   {webhook, 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			sandboxtest.Since(t, "1.30")
			var dryRuns atomic.Int32
			s.OnRequest(func(r *http.Request) error {
				if e2e.WritesCRD(r.URL.Path) && r.URL.Query().Has("dryRun") {
					dryRuns.Add(1)
				}
				return nil
			})
			crd := e2e.With(s.Things(e2e.Sized), "metadata/labels", map[string]any{"scene": s.Namespace})
			s.apply(s.release("first", s.YAML(c.earlier)), s.needing(s.release("second", crd), "first"))
			if got := dryRuns.Load(); got != c.dryRuns {
				t.Errorf("the CRD had %d dry runs, want %d", got, c.dryRuns)
			}
		})
	}
}
