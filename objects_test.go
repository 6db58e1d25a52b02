package dunnage_test

import (
	"fmt"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

const (
	crashes    = "dunnage-crash"
	neverStart = "dunnage-pending"
	anyImage   = "example.com/app:1"
)

func (s *scene) one(format string, args ...any) object {
	return s.yaml(fmt.Sprintf(format, args...))[0]
}

func (s *scene) settings(name, value string) object {
	return s.one(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %q, namespace: $NS}, data: {key: %q}}`, name, value)
}

func (s *scene) deployment(name, image string) object {
	return s.one(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: $NS}, spec: {replicas: 1, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %[2]q}]}}}}`, name, image)
}

func (s *scene) job(name, image string) object {
	return s.one(`{apiVersion: batch/v1, kind: Job, metadata: {name: %q, namespace: $NS}, spec: {backoffLimit: 0,
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q}]}}}}`, name, image)
}

// things returns a CRD with no controller. The last version is the storage version.
func (s *scene) things(properties string, versions ...string) object {
	if versions == nil {
		versions = []string{"v1"}
	}
	var list []string
	for i, version := range versions {
		list = append(list, fmt.Sprintf(`{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}`,
			version, i == len(versions)-1, properties))
	}
	return s.one(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$GROUP},
  spec: {group: $GROUP, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [%s]}}`, strings.Join(list, ", "))
}

// The properties of a Thing's spec.
const (
	sized    = `size: {type: integer}`
	coloured = sized + `, colour: {type: string}`
)

func (s *scene) thing(name, spec string) object { return s.thingAt("v1", name, spec) }

func (s *scene) thingAt(version, name, spec string) object {
	return s.one(`{apiVersion: $GROUP/%s, kind: Thing, metadata: {name: %s, namespace: $NS}, spec: {%s}}`, version, name, spec)
}

func (s *scene) namespace(name string) object { return sandboxtest.Ref("v1", "Namespace", "", name) }

func (s *scene) controller() object {
	return sandboxtest.Ref("apps/v1", "Deployment", s.Namespace, fixture.Name)
}

func (s *scene) widgetCRD() object { return s.Operator(fixture.Options{})[0] }

func (s *scene) workloadOf(widget string) object {
	return sandboxtest.Ref("apps/v1", "Deployment", s.Namespace, fixture.WorkloadName(widget))
}

// theirs creates a Widget as a user would, and waits until the operator holds it.
func (s *scene) theirs(name, version string, size int) object {
	s.Helper()
	widget := s.Widget(name, version, size)
	s.kube.Apply(widget)
	s.kube.Await(widget, `{.status.conditions[0].status}`, "True")
	return widget
}

func (s *scene) cleanedUp(name string, want bool) {
	s.Helper()
	if got := s.CleanedUp(s.Context(), s.config, name); got != want {
		s.Fatalf("the clean-up of %s has run: %t, want %t", name, got, want)
	}
}

const (
	image          = "{.spec.template.spec.containers[0].image}"
	storedVersions = "{.status.storedVersions}"
	specProperties = "{.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties}"
)

func (s *scene) scale(name string, replicas int32) {
	s.Helper()
	scale := &autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: s.Namespace}, Spec: autoscalingv1.ScaleSpec{Replicas: replicas}}
	_, err := s.kube.Core.AppsV1().Deployments(s.Namespace).UpdateScale(s.Context(), name, scale, metav1.UpdateOptions{FieldManager: "autoscaler"})
	s.check(err)
}

// deny has a policy refuse an operation on a resource in the scene's namespace, and waits until it refuses the probe.
func (s *scene) deny(resource, operation string, probe object) {
	s.Helper()
	sandboxtest.Since(s.T, "1.30")
	s.kube.Apply(s.yaml(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: [%s], operations: [%s], scope: Namespaced}]},
  validations: [{expression: "request.namespace != '$NS'", message: frozen}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS}, spec: {policyName: $NS, validationActions: [Deny]}}`, resource, operation))...)
	sandboxtest.Eventually(s.T, func() error {
		if err := s.kube.TryApply(probe); err == nil || !strings.Contains(err.Error(), "frozen") {
			return fmt.Errorf("the policy is not in force: %w", err)
		}
		return nil
	})
}

// awaitGroup waits until discovery shows the scene's API group as up, or as down.
func (s *scene) awaitGroup(up bool) {
	s.Helper()
	c, err := kube.New(s.config)
	s.check(err)
	sandboxtest.Eventually(s.T, func() error {
		kinds, err := c.Catalog(s.Context())
		if err == nil && (kinds.Down[s.Group] == nil) != up {
			err = fmt.Errorf("the group is not up: %t", up)
		}
		return err
	})
}

// awaitKind waits until discovery shows a kind of the scene's API group.
func (s *scene) awaitKind(kind string) {
	s.Helper()
	c, err := kube.New(s.config)
	s.check(err)
	sandboxtest.Eventually(s.T, func() error {
		kinds, err := c.Catalog(s.Context())
		if err == nil && !kinds.Kinds[schema.GroupKind{Group: s.Group, Kind: kind}].Stored {
			err = fmt.Errorf("%s is not served", kind)
		}
		return err
	})
}
