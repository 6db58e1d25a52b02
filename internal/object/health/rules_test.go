package health_test

import (
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/object/health"
	"dunnage.dev/dunnage/internal/object/health/rule"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestRules(t *testing.T) {
	const running, failed = "self.status.phase == 'Running'", "self.status.phase == 'Failed'"
	many := "status: {items: [" + strings.Repeat("1, ", 300) + "1]}"
	const costly = "self.status.items.all(a, self.status.items.all(b, self.status.items.all(c, a == b)))"
	for _, c := range []struct {
		name, ready, failed, content string
		health                       plan.Health
		message                      string
	}{
		{"holds", running, failed, "status: {phase: Running}", plan.Ready, ""},
		{"does not hold", running, failed, "status: {phase: Starting}", plan.Progressing, "does not hold yet"},
		{"no status yet", running, failed, "spec: {}", plan.Progressing, "no such key: status"},
		{"failed comes first", "true", failed, "status: {phase: Failed}", plan.Failing, failed},
		{"failed alone leaves the rest as it was", "", failed, "status: {phase: Running}", plan.Progressing, "no condition Ready"},
		{"a stale success", running, "", "status: {phase: Running, observedGeneration: 1}", plan.Progressing, "not seen the change"},
		{"a stale failure", "", failed, "status: {phase: Failed, observedGeneration: 1}", plan.Progressing, "not seen the change"},
		{"Kubernetes' functions", "quantity(self.status.?size.orValue('0')).isGreaterThan(quantity('1Gi'))", "", "status: {size: 2Gi}", plan.Ready, ""},
		{"whole and other numbers", "self.status.done >= 1.0 && self.status.part < 1", "", "status: {done: 1, part: 0.5}", plan.Ready, ""},
		{"no truth value", "self.status.phase", "", "status: {phase: Running}", plan.Failing, "gives string"},
		{"too costly", costly, "", many, plan.Failing, "costs more than"},
		{"too costly to fail", "true", costly, many, plan.Failing, "costs more than"},
	} {
		object := fixture.Objects(fmt.Sprintf("{apiVersion: example.com/v1, kind: Thing, metadata: {name: a, generation: 2}, %s}", c.content))[0]
		object.SetAnnotations(map[string]string{meta.ReadyKey: c.ready, meta.FailedKey: c.failed})
		if got := health.Of(object, true); got.Health != c.health || !strings.Contains(got.Message, c.message) {
			t.Errorf("%s: got %+v, want %s with %q", c.name, got, c.health, c.message)
		}
	}
}

func TestARuleDoesNotQuoteASecret(t *testing.T) {
	secret := fixture.Objects("{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {key: aHVudGVyMg==}}")[0]
	secret.SetAnnotations(map[string]string{meta.ReadyKey: "self.data[self.data.key] == ''"})
	if got := health.Of(secret, false); got.Health != plan.Progressing || strings.Contains(got.Message, "aHVudGVyMg") {
		t.Errorf("got %+v", got)
	}
}

func TestWhatIsNoRule(t *testing.T) {
	for text, want := range map[string]string{
		"self.status.phase = 'Running'": "at 1:19: Syntax error",
		"status.ready":                  "undeclared reference to 'status'",
		"size(self.items)":              "gives int",
		"self.a.matches('(')":           "does not compile",
		strings.Repeat("(", 2000) + "true" + strings.Repeat(")", 2000): "recursion",
		strings.Repeat("true || ", 600) + "true":                       "may have 4096",
	} {
		if _, err := rule.Compile(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.40s: got %v, want one line with %q", text, err, want)
		}
	}
}

func TestADeploymentSaysHowFarItIs(t *testing.T) {
	deployment := fixture.Objects(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, generation: 2}, spec: {replicas: 1},
  status: {observedGeneration: 2, replicas: 2, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1}}`)[0]
	if got, want := health.Of(deployment, false).Message, "1 of 1 Pods are updated, 1 available; 1 of the old template still there"; got != want {
		t.Errorf("got %q", got)
	}
}
