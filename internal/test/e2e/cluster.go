package e2e

import (
	"fmt"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// HelmInstall creates objects as Helm 3 does, which makes it the owner of their defaults too. It returns Helm's record.
func (s *Scene) HelmInstall(all ...Object) Object {
	s.Helper()
	client := dynamic.NewForConfigOrDie(s.Config)
	for _, o := range all {
		kind := o.GroupVersionKind()
		resource := schema.GroupVersionResource{Group: kind.Group, Version: kind.Version, Resource: strings.ToLower(kind.Kind) + "s"}
		o = Annotated(o, "meta.helm.sh/release-name", s.Release.Name, "meta.helm.sh/release-namespace", s.Namespace)
		_, err := client.Resource(resource).Namespace(o.GetNamespace()).Create(s.Context(), o, metav1.CreateOptions{FieldManager: "helm"})
		s.Check(err)
	}
	s.Options.Adopt = true
	return s.HelmRecord(1, "deployed", all...)
}

// AsAdministrator returns a connection whose requests the scene does not see.
func (s *Scene) AsAdministrator() *kube.Cluster {
	c, err := kube.New(s.Config)
	s.Check(err)
	return c
}

// Theirs creates a Widget as a user would, and waits until the operator has reconciled it and added its finalizer.
func (s *Scene) Theirs(name, version string, size int) Object {
	s.Helper()
	widget := s.Widget(name, version, size)
	s.Kube.Apply(widget)
	s.Kube.Await(widget, `{.status.conditions[0].status}`, "True")
	return widget
}

// Scale sets a Deployment's replicas as an autoscaler would.
func (s *Scene) Scale(name string, replicas int32) {
	s.Helper()
	scale := &autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: s.Namespace}}
	scale.Spec.Replicas = replicas
	options := metav1.UpdateOptions{FieldManager: "autoscaler"}
	_, err := s.Kube.Core.AppsV1().Deployments(s.Namespace).UpdateScale(s.Context(), name, scale, options)
	s.Check(err)
}

// Deny has a policy refuse an operation on a resource in the scene's namespace, and waits until it refuses the probe.
func (s *Scene) Deny(resource, operation string, probe Object) {
	s.Helper()
	sandboxtest.Since(s.T, "1.30")
	s.Kube.Apply(s.YAML(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy,
  metadata: {name: $NS}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: ["*"], apiVersions: ["*"], resources: [%s], operations: [%s], scope: Namespaced}]},
  validations: [{expression: "request.namespace != '$NS'", message: frozen}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS},
  spec: {policyName: $NS, validationActions: [Deny]}}`, resource, operation))...)
	sandboxtest.Eventually(s.T, func() error {
		if err := s.Kube.TryApply(probe); err == nil || !strings.Contains(err.Error(), "frozen") {
			return fmt.Errorf("the policy is not in force: %w", err)
		}
		return nil
	})
}

// AwaitGroup waits until discovery shows the scene's API group as up, or as down.
func (s *Scene) AwaitGroup(up bool) {
	s.Helper()
	c, err := kube.New(s.Config)
	s.Check(err)
	sandboxtest.Eventually(s.T, func() error {
		kinds, err := c.Catalog(s.Context())
		if err == nil && (kinds.Down[s.Group] == nil) != up {
			err = fmt.Errorf("the group is not up: %t", up)
		}
		return err
	})
}

// AwaitKind waits until discovery shows a kind of the scene's API group.
func (s *Scene) AwaitKind(kind string) {
	s.Helper()
	c, err := kube.New(s.Config)
	s.Check(err)
	sandboxtest.Eventually(s.T, func() error {
		kinds, err := c.Catalog(s.Context())
		if err == nil && !kinds.Kinds[schema.GroupKind{Group: s.Group, Kind: kind}].Stored {
			err = fmt.Errorf("%s is not served", kind)
		}
		return err
	})
}

// ListsClaims is an RBAC rule that allows listing PVCs.
const ListsClaims = `{apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}`

// Limit has the runs that follow act as a user who may change the scene's CRD and custom resources, and has these rules too.
func (s *Scene) Limit(rules string) {
	s.Kube.Apply(s.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [
  {apiGroups: [$GROUP, coordination.k8s.io], resources: ["*"], verbs: ["*"]}, {apiGroups: [""], resources: [secrets], verbs: ["*"]},
  {apiGroups: [apiextensions.k8s.io], resources: ["*"], verbs: [update, patch]},
  {apiGroups: [apiextensions.k8s.io], resources: ["*"], resourceNames: [things.$GROUP], verbs: ["*"]}, ` + rules + `]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}, subjects: [{kind: User, name: $NS}]}`)...)
	config := rest.CopyConfig(s.Config)
	config.Impersonate.UserName = s.Namespace
	s.Connect(config)
	sandboxtest.Eventually(s.T, func() error { _, err := s.Client.History(s.Context(), s.Release); return err })
}

// ExpireLease shortens the wait for a killed run's lock. Another test waits it out.
func (s *Scene) ExpireLease() {
	s.Check(s.Kube.Core.CoordinationV1().Leases(s.Namespace).DeleteCollection(s.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
}

// Edit changes a ConfigMap as a person or a controller would.
func (s *Scene) Edit(name, patch string) {
	options := metav1.PatchOptions{FieldManager: "someone"}
	_, err := s.Kube.Core.CoreV1().ConfigMaps(s.Namespace).Patch(s.Context(), name, types.MergePatchType, []byte(patch), options)
	s.Check(err)
}
