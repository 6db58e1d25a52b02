package fields_test

import (
	"testing"

	"dunnage.dev/dunnage/internal/object/fields"
)

func TestYield(t *testing.T) {
	const (
		replicas   = `{"f:spec":{"f:replicas":{}}}`
		apiService = "apiVersion: apiregistration.k8s.io/v1, kind: APIService, "
		crd        = "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, "
		webhooks   = "apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, "
		role       = "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, "
		ignoring   = "metadata: {annotations: {dunnage.dev/ignore-fields: 'spec.l[a].limits, spec.m[example.com/k]'}}, "
	)
	for name, c := range map[string]struct {
		head, body   string
		manager, set string
		keepScale    bool
		want         string // Empty if nothing is yielded.
	}{
		"an autoscaler's count":             {"", "spec: {replicas: 1, a: 1}", "hpa", replicas, true, "spec: {a: 1}"},
		"not once the bundle has a new one": {"", "spec: {replicas: 1}", "hpa", replicas, false, ""},
		"not a count that was edited":       {"", "spec: {replicas: 1}", "kubectl-edit", replicas, true, ""},
		"an APIService's CA":                {apiService, "spec: {caBundle: x}", "injector", `{"f:spec":{"f:caBundle":{}}}`, false, "spec: {}"},
		"not a CA that an installer set":    {apiService, "spec: {caBundle: x}", "helm", `{"f:spec":{"f:caBundle":{}}}`, false, ""},
		"a conversion's CA": {crd, "spec: {conversion: {webhook: {clientConfig: {caBundle: x, url: u}}}}", "injector",
			`{"f:spec":{"f:conversion":{"f:webhook":{"f:clientConfig":{"f:caBundle":{},"f:url":{}}}}}}`, false, "spec: {conversion: {webhook: {clientConfig: {url: u}}}}"},
		"one webhook's CA": {webhooks, "webhooks: [{name: a, clientConfig: {caBundle: x}}, {name: b, clientConfig: {caBundle: x}}]", "injector",
			`{"f:webhooks":{"k:{\"name\":\"b\"}":{"f:clientConfig":{"f:caBundle":{}}}}}`, false, "webhooks: [{name: a, clientConfig: {caBundle: x}}, {name: b, clientConfig: {}}]"},
		"aggregated rules":         {role, "aggregationRule: {}, rules: []", "aggregator", `{"f:rules":{}}`, false, "aggregationRule: {}"},
		"not a plain role's rules": {role, "rules: []", "other", `{"f:rules":{}}`, false, ""},
		"a Secret's placeholder":   {secret, "data: {a: '', b: eA==}", "other", `{"f:data":{"f:a":{},"f:b":{}}}`, false, "data: {b: eA==}"},
		"ignored fields, once another has set them": {ignoring, "spec: {l: [{name: a, image: x, limits: {cpu: 1, memory: 1}}], m: {example.com/k: 1, k: 1}}", "kubectl",
			`{"f:spec":{"f:l":{"k:{\"name\":\"a\"}":{"f:image":{},"f:limits":{"f:cpu":{}}}},"f:m":{"f:example.com/k":{},"f:k":{}}}}`, false,
			"spec: {l: [{name: a, image: x, limits: {memory: 1}}], m: {k: 1}}"},
		"not while they are ours": {ignoring, "spec: {m: {example.com/k: 1}}", "dunnage", `{"f:spec":{"f:m":{"f:example.com/k":{}}}}`, false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			if c.want == "" {
				c.want = c.body
			}
			body := parse(t, c.head+c.body)
			same(t, fields.OmitUnowned(body, parse(t, c.head, by(c.manager, c.set)), c.keepScale), c.head+c.want)
			same(t, body, c.head+c.body)
		})
	}
}
