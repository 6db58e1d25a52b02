package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/source"
)

// HelmRecord stores a revision of the Helm release that has the scene's name, and returns its Secret.
func (s *Scene) HelmRecord(revision int, status string, all ...Object) Object {
	s.Helper()
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	s.Check(json.NewEncoder(zip).Encode(map[string]any{"version": revision, "manifest": string(fixture.YAML(all...))}))
	s.Check(zip.Close())
	secret := s.One(`{apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.app.v%[1]d, namespace: $NS,
  labels: {owner: helm, name: app, version: "%[1]d", status: %[2]s}}, stringData: {release: %[3]q}}`,
		revision, status, base64.StdEncoding.EncodeToString(packed.Bytes()))
	s.Kube.Apply(secret)
	return secret
}

// CRDKind is the kind of a CRD.
const CRDKind = "CustomResourceDefinition"

// SecretWith returns a Secret with one value.
func (s *Scene) SecretWith(name, value string) Object {
	return s.One(`{apiVersion: v1, kind: Secret, metadata: {name: %q, namespace: $NS}, stringData: {key: %q}}`, name, value)
}

// Hook returns a copy of an object with the annotations of a Helm hook.
func Hook(o Object, phases, weight, policy string) Object {
	return Annotated(o, "helm.sh/hook", phases, "helm.sh/hook-weight", weight, "helm.sh/hook-delete-policy", policy)
}

// Images that the sandbox simulates as crashing, as never starting, and as running.
const (
	Crashes    = "dunnage-crash"
	NeverStart = "dunnage-pending"
	AnyImage   = "example.com/app:1"
)

// One formats and parses one YAML document.
func (s *Scene) One(format string, args ...any) Object {
	return s.YAML(fmt.Sprintf(format, args...))[0]
}

// Settings returns a ConfigMap with one value.
func (s *Scene) Settings(name, value string) Object {
	return s.One(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %q, namespace: $NS}, data: {key: %q}}`, name, value)
}

// Deployment returns a Deployment with one replica.
func (s *Scene) Deployment(name, image string) Object {
	return s.One(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, namespace: $NS},
  spec: {replicas: 1, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %[2]q}]}}}}`, name, image)
}

// Job returns a Job that is not retried.
func (s *Scene) Job(name, image string) Object {
	return s.One(`{apiVersion: batch/v1, kind: Job, metadata: {name: %q, namespace: $NS}, spec: {backoffLimit: 0,
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: %q}]}}}}`, name, image)
}

// Things returns a CRD with no controller. The last version is the storage version.
func (s *Scene) Things(properties string, versions ...string) Object {
	if versions == nil {
		versions = []string{"v1"}
	}
	var list []string
	for i, version := range versions {
		list = append(list, fmt.Sprintf(`{name: %s, served: true, storage: %t,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s}}}}}}`,
			version, i == len(versions)-1, properties))
	}
	return s.One(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$GROUP},
  spec: {group: $GROUP, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [%s]}}`, strings.Join(list, ", "))
}

// The properties of a Thing's spec.
const (
	Sized    = `size: {type: integer}`
	Coloured = Sized + `, colour: {type: string}`
)

// Thing returns a custom resource of the CRD of Things, in v1.
func (s *Scene) Thing(name, spec string) Object { return s.ThingAt("v1", name, spec) }

// ThingAt is Thing in another version.
func (s *Scene) ThingAt(version, name, spec string) Object {
	return s.One(`{apiVersion: $GROUP/%s, kind: Thing, metadata: {name: %s, namespace: $NS}, spec: {%s}}`, version, name, spec)
}

// NamespaceNamed returns a Namespace.
func (s *Scene) NamespaceNamed(name string) Object {
	return sandboxtest.Ref("v1", "Namespace", "", name)
}

// Controller names the fixture operator's Deployment.
func (s *Scene) Controller() Object {
	return sandboxtest.Ref("apps/v1", "Deployment", s.Namespace, fixture.Name)
}

// WidgetCRD returns the fixture operator's CRD.
func (s *Scene) WidgetCRD() Object { return s.Operator(fixture.Options{})[0] }

// WorkloadOf names the Deployment that the operator creates for a Widget.
func (s *Scene) WorkloadOf(widget string) Object {
	return sandboxtest.Ref("apps/v1", "Deployment", s.Namespace, fixture.WorkloadName(widget))
}

// YAML parses documents in which $NS and $GROUP stand for the scene's own.
func (s *Scene) YAML(text string) Objects {
	return fixture.Objects(strings.NewReplacer("$NS", s.Namespace, "$GROUP", s.Group).Replace(text))
}

// Load takes objects, and lists of them, through the loader, as a user's would go.
func (s *Scene) Load(parts ...any) *bundle.Bundle {
	s.Helper()
	var all Objects
	for _, part := range parts {
		switch part := part.(type) {
		case Object:
			all = append(all, part)
		case Objects:
			all = append(all, part...)
		case string:
			all = append(all, s.YAML(part)...)
		default:
			s.Fatalf("cannot load a %T", part)
		}
	}
	b, findings, err := source.Load(s.Context(), []string{"-"}, source.Options{Stdin: strings.NewReader(string(fixture.YAML(all...)))})
	if err != nil || findings.Refused() {
		s.Fatal(err, findings)
	}
	return b
}

// With returns a copy of an object with one field set. The path has slashes, and nil removes the field.
func With(o Object, path string, value any) Object {
	o = o.DeepCopy()
	if value == nil {
		unstructured.RemoveNestedField(o.Object, strings.Split(path, "/")...)
		return o
	}
	data, _ := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "Value", "value": value})
	plain := &unstructured.Unstructured{}
	if err := plain.UnmarshalJSON(data); err != nil {
		panic(err)
	}
	if err := unstructured.SetNestedField(o.Object, plain.Object["value"], strings.Split(path, "/")...); err != nil {
		panic(err)
	}
	return o
}

// Annotated returns a copy of an object with annotations, given as pairs of a key and a value.
func Annotated(o Object, pairs ...string) Object {
	o = o.DeepCopy()
	for pair := range slices.Chunk(pairs, 2) {
		if err := unstructured.SetNestedField(o.Object, pair[1], "metadata", "annotations", pair[0]); err != nil {
			panic(err)
		}
	}
	return o
}

// Guard returns a Deployment, its Service, and a fail-closed webhook with no CA on resources of the scene's namespace.
func (s *Scene) Guard(image, group, resources string) Objects {
	return append(Objects{s.Deployment("guard", image)}, s.YAML(fmt.Sprintf(
		`{apiVersion: v1, kind: Service, metadata: {name: guard, namespace: $NS}, spec: {selector: {app: guard}, ports: [{port: 443}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [{name: guard.example.com, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 2, failurePolicy: Fail,
  clientConfig: {service: {namespace: $NS, name: guard}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
  rules: [{apiGroups: [%q], apiVersions: ["*"], resources: [%s], operations: [CREATE, UPDATE]}]}]}`, group, resources))...)
}
