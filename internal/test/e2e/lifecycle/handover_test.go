package lifecycle_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

// Each test has node ports of its own, from the low end of the range, which the server does not hand out by itself.
const nodePort = "{.spec.ports[0].nodePort}"

// exposed returns a Service for the Deployment app. With the port 0 it names no node port.
func exposed(s *e2e.Scene, name string, port int) e2e.Object {
	service := s.One(`{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: $NS},
  spec: {type: NodePort, selector: {app: app}, ports: [{name: http, port: 80, nodePort: %d}]}}`, name, port)
	if port == 0 {
		return e2e.With(service, "spec/ports", []any{map[string]any{"name": "http", "port": int64(80)}})
	}
	return service
}

func TestARenamedServiceKeepsItsNodePortAndClusterIP(t *testing.T) {
	s := e2e.NewScene(t)
	named := func(name string) e2e.Object { return e2e.With(exposed(s, name, 30011), "spec/clusterIP", "10.96.0.77") }
	s.Apply(named("old"))
	renamed := s.Apply(named("new")).InOrder("DELETE /services/old", "PATCH /services/new")
	if notes := renamed.Step(plan.Delete, "Service").Notes; !slices.Contains(notes, "gives up the node port 30011 to Service "+s.Namespace+"/new") {
		t.Errorf("the plan says %q", notes)
	}
	s.Has(named("new"), nodePort+" {.spec.clusterIP}", "30011 10.96.0.77")
	s.Steady(named("new"))

	s.Try(named("newer"), e2e.Hook(s.Job("check", e2e.Crashes), "post-upgrade", "0", "")).Is(plan.WentBack)
	s.Has(named("new"), nodePort+" {.spec.clusterIP}", "30011 10.96.0.77")
	s.Gone(named("old"), named("newer"))
}

func TestAHolderIsUntouchedByARunThatFailsBeforeItsSuccessorIsDue(t *testing.T) {
	s := e2e.NewScene(t)
	old := exposed(s, "old", 30021)
	s.Apply(old)
	uid := s.UID(old)
	s.Try(exposed(s, "new", 30021), e2e.Hook(s.Job("check", e2e.Crashes), "pre-upgrade", "0", "")).Is(plan.WentBack)

	// The port that the holder frees does not hide another fault.
	s.Kube.Apply(exposed(s, "theirs", 30022))
	greedy := e2e.With(exposed(s, "new", 0), "spec/ports", []any{
		map[string]any{"name": "a", "port": int64(80), "nodePort": int64(30021)},
		map[string]any{"name": "b", "port": int64(81), "nodePort": int64(30022)},
	})
	s.Try(greedy).Is(plan.Refused).Finds(plan.Error, code.InvalidObject, "30022")
	s.Try(exposed(s, "old", 30022)).Is(plan.Refused).Finds(plan.Error, code.InvalidObject, "30022")
	if s.UID(old) != uid {
		t.Error("the holder was deleted")
	}
}

func TestServicesThatStayPassNodePortsOn(t *testing.T) {
	s := e2e.NewScene(t)
	a, b := exposed(s, "a", 30031), exposed(s, "b", 30035)
	s.Apply(a, b)
	s.Kube.Apply(exposed(s, "theirs", 30036), exposed(s, "theirs-too", 30032)) // The nearest spare ports are taken.
	uids := string(s.UID(a) + s.UID(b))
	for _, ports := range [][2]int{{30035, 30039}, {30039, 30035}, {30035, 0}} { // A chain, an exchange, and a port that is left open.
		next := e2e.Objects{exposed(s, "a", ports[0]), exposed(s, "b", ports[1])}
		s.Apply(next)
		s.Has(a, nodePort, strconv.Itoa(ports[0]))
		if ports[1] != 0 {
			s.Has(b, nodePort, strconv.Itoa(ports[1]))
		}
		s.Steady(next)
	}
	if string(s.UID(a)+s.UID(b)) != uids {
		t.Error("a Service was recreated")
	}
}

func TestARenamedIngressGetsPastAPolicyOnUniqueHosts(t *testing.T) {
	sandboxtest.Since(t, "1.30")
	s := e2e.NewScene(t)
	ingress := func(name string) e2e.Object {
		return s.One(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: %s, namespace: $NS}, spec: {rules: [{host: shop.example.com,
  http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: app, port: {number: 80}}}}]}}]}}`, name)
	}
	s.Apply(ingress("old"), s.Settings("a", "1"))
	s.Kube.Apply(s.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
  paramKind: {apiVersion: networking.k8s.io/v1, kind: Ingress},
  matchConstraints: {resourceRules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE]}]},
  validations: [{expression: "params.metadata.name == object.metadata.name || params.spec.rules[0].host != object.spec.rules[0].host",
    message: taken}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS}, spec: {
  policyName: $NS, validationActions: [Deny], paramRef: {selector: {}, parameterNotFoundAction: Allow},
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}}`)...)
	awaitRefusal(s, "taken", ingress("old"), ingress("twin"), s.Settings("a", "1"))

	s.Apply(ingress("new"), s.Settings("a", "1")).InOrder("DELETE /ingresses/old", "PATCH /ingresses/new")
	s.Exists(ingress("new"))
}

// awaitRefusal waits until a plan for the parts has an error with this text.
func awaitRefusal(s *e2e.Scene, text string, parts ...any) {
	s.Helper()
	sandboxtest.Eventually(s.T, func() error {
		findings := s.Plan(parts...).AllFindings()
		if !slices.ContainsFunc(findings, func(f plan.Finding) bool { return f.Severity == plan.Error && strings.Contains(f.Summary, text) }) {
			return fmt.Errorf("the policy is not in force: %+v", findings)
		}
		return nil
	})
}
