package doctors

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"dunnage.dev/dunnage/internal/command/doctor"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// unconvertible gets a conversion webhook that has no Service, once an object is stored in v1.
const unconvertible = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: tapes.reads.example.com}
spec:
  group: reads.example.com
  scope: Cluster
  names: {kind: Tape, plural: tapes}
  conversion: {strategy: None}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}, subresources: {status: {}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
`

func TestExamineOnlyReadsAndDoesNotRetryADeadConversion(t *testing.T) {
	t.Parallel()
	config := sandboxtest.Fresh(t)
	client := sandboxtest.NewClient(t, config)
	client.Apply(fixture.Objects(unconvertible)...)
	client.Apply(fixture.Objects("{apiVersion: reads.example.com/v1, kind: Tape, metadata: {name: one}}")...)
	client.Apply(fixture.Objects(strings.NewReplacer(
		"storage: true", "storage: false", "storage: false", "storage: true",
		"{strategy: None}", "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], "+
			"clientConfig: {service: {namespace: default, name: gone}}}}",
	).Replace(unconvertible))...)
	var lists atomic.Int32
	cluster, err := kube.New(sandboxtest.Intercept(config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		if request.Method != http.MethodGet || request.URL.Query().Has("watch") {
			t.Errorf("it sent %s %s", request.Method, request.URL)
		}
		if strings.HasSuffix(request.URL.Path, "/tapes") {
			lists.Add(1)
		}
		return next.RoundTrip(request)
	}))
	if err != nil {
		t.Fatal(err)
	}
	sandboxtest.Eventually(t, func() error {
		lists.Store(0)
		report, err := doctor.Examine(t.Context(), cluster, doctor.Options{})
		if err != nil {
			return err
		}
		for _, f := range report.Findings {
			if f.Severity == plan.Unchecked && strings.Contains(f.Summary, "Tape") && lists.Load() == 1 {
				return nil
			}
		}
		return fmt.Errorf("want Tapes unchecked after one list, got %d lists and %+v", lists.Load(), report.Findings)
	})
}
