package removal_test

import (
	"errors"
	"fmt"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/plan"
)

func TestACustomResourceThatMayNotBeDeletedIsNamedWithAWayOut(t *testing.T) {
	s := e2e.NewScene(t)
	sandboxtest.Since(t, "1.30")
	crd, protected, plain := s.Things(e2e.Sized), s.Thing("default", "size: 1"), s.Thing("plain", "size: 2")
	s.Apply(crd)
	s.Kube.Apply(protected, plain)
	s.Kube.Apply(s.YAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [$NS.example.com], apiVersions: ["*"], resources: [things], operations: [UPDATE, DELETE]}]},
  validations: [{expression: "oldObject.metadata.name != 'default'", message: the default stays}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS},
  spec: {policyName: $NS, validationActions: [Deny]}}`)...)
	sandboxtest.Eventually(t, func() error {
		if s.Kube.TryApply(protected) == nil {
			return errors.New("the policy is not in force")
		}
		return nil
	})

	s.Options.Instances = dunnage.DeleteInstances
	s.Delete(true).Is(plan.Stopped).Finds(plan.Error, code.Denied, "/default", "the default stays", "--instances keep")
	s.Gone(plain)
	s.Options.Instances = dunnage.KeepInstances
	s.Delete(true).Is(plan.Done)
	s.Exists(crd, protected)
}

func TestAWarningThatTheServerRepeatsNamesItsObjectOnce(t *testing.T) {
	s := e2e.NewScene(t)
	sandboxtest.Since(t, "1.34")
	const field = "{type: string, format: colour}"
	s.Apply(s.Things("size: {type: integer}"))
	findings := s.Plan(s.Things(fmt.Sprintf("inside: %s, outside: %s", field, field))).Finds(plan.Warning, code.ServerWarning).AllFindings()
	for _, f := range findings {
		if f.Code == code.ServerWarning && f.Count != 1 {
			t.Errorf("%s: %v", f.Summary, f.Affected)
		}
	}
}
