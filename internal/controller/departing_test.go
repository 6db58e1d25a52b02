package controller_test

import (
	"testing"

	v1 "dunnage.dev/dunnage/api/v1"
)

func TestADependencysWebhookDoesNotBlockADependentOnceBothAreDeleted(t *testing.T) {
	s := newScene(t)
	webhook := s.one(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: check.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Fail,
  clientConfig: {service: {namespace: $NS, name: daemon}},
  rules: [{apiGroups: [$NS.example.com], apiVersions: [v1], resources: [things], operations: [CREATE]}]}]}`)
	service := s.one(`{apiVersion: v1, kind: Service, metadata: {name: daemon, namespace: $NS}, spec: {ports: [{port: 443}]}}`)
	base, daemon := s.install("base", "", webhook), s.install("daemon", "dependsOn: [{name: base}]", service)

	s.remove(daemon)
	s.await(daemon, v1.ReasonDeletionBlocked, "stray-webhook")
	s.remove(base)
	s.kube.AwaitGone(daemon)
	s.kube.AwaitGone(base)
	if s.exists(webhook) || s.exists(service) {
		t.Error("the webhook or its Service is left")
	}
}
