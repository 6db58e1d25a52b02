//go:build !nosandbox && unix

package sandbox_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/internal/test/toolbox"
)

func TestMain(m *testing.M) {
	sandboxtest.Children()
	parent()
	toolbox.Child()
	sandboxtest.Main(m)
}

// scene is a namespace of a test's own.
type scene struct {
	*sandboxtest.Client
	t         testing.TB
	sandbox   *sandbox.Sandbox
	namespace string
}

func newScene(t *testing.T) *scene {
	t.Helper()
	return sceneIn(t, sandboxtest.Shared(t), sandboxtest.Namespace(t))
}

func sceneIn(t testing.TB, s *sandbox.Sandbox, namespace string) *scene {
	t.Helper()
	return &scene{Client: sandboxtest.NewClient(t, s.Config()), t: t, sandbox: s, namespace: namespace}
}

// object reads one document, in which $NS stands for the namespace.
func (s *scene) object(format string, args ...any) *unstructured.Unstructured {
	return fixture.Objects(strings.ReplaceAll(fmt.Sprintf(format, args...), "$NS", s.namespace))[0]
}

func (s *scene) add(format string, args ...any) *unstructured.Unstructured {
	s.t.Helper()
	object := s.object(format, args...)
	s.Apply(object)
	return object
}

// addNamespace returns once the namespace can take a Pod.
func (s *scene) addNamespace() {
	s.t.Helper()
	s.add(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}`)
	sandboxtest.Eventually(s.t, func() error {
		_, err := s.Core.CoreV1().ServiceAccounts(s.namespace).Get(s.t.Context(), "default", metav1.GetOptions{})
		return err
	})
}

// workload adds a Deployment, StatefulSet or DaemonSet. spec holds further fields.
func (s *scene) workload(kind, name, image, spec string) *unstructured.Unstructured {
	s.t.Helper()
	return s.add(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: $NS, name: %s}, spec: {
		selector: {matchLabels: {app: %[2]s}},
		template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: main, image: %q}]}}, %s}}`, kind, name, image, spec)
}

func (s *scene) pod(name, spec string, args ...any) *unstructured.Unstructured {
	s.t.Helper()
	return s.add(`{apiVersion: v1, kind: Pod, metadata: {namespace: $NS, name: %s, labels: {app: %[1]s}}, spec: {%s}}`, name, fmt.Sprintf(spec, args...))
}

func (s *scene) service(name string, targetPort int) {
	s.t.Helper()
	s.add(`{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: %s}, spec: {selector: {app: %[1]s}, ports: [{port: 443, targetPort: %d}]}}`, name, targetPort)
}

// webhook adds a fail-closed webhook on the namespace's Secrets.
func (s *scene) webhook(kind, clientConfig string) *unstructured.Unstructured {
	s.t.Helper()
	return s.add(`{apiVersion: admissionregistration.k8s.io/v1, kind: %sWebhookConfiguration, metadata: {name: $NS}, webhooks: [{
		name: hook.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: %s,
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
		rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]}]}`, kind, clientConfig)
}

// awaitSecret creates Secrets until the error, or "<nil>", holds want.
func (s *scene) awaitSecret(want string) {
	s.t.Helper()
	s.awaitText(want, func() string {
		_, err := s.Core.CoreV1().Secrets(s.namespace).Create(s.t.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "s-"}}, metav1.CreateOptions{})
		return fmt.Sprint(err)
	})
}

// crd adds the kind Thing, stored as v1 and also served as v2.
func (s *scene) crd(conversion string) *unstructured.Unstructured {
	s.t.Helper()
	return s.add(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$NS.example.com}, spec: {
		group: $NS.example.com, scope: Namespaced, names: {kind: Thing, plural: things}, conversion: %s,
		versions: [{name: v1, served: true, storage: true, schema: %s}, {name: v2, served: true, storage: false, schema: %[2]s}]}}`,
		conversion, `{openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`)
}

func (s *scene) thing(version string) *unstructured.Unstructured {
	return s.object(`{apiVersion: $NS.example.com/%s, kind: Thing, metadata: {namespace: $NS, name: a}, spec: {size: 3}}`, version)
}

// owned adds a ConfigMap that belongs to a live object.
func (s *scene) owned(owner *unstructured.Unstructured) *unstructured.Unstructured {
	s.t.Helper()
	return s.add(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: owned, ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %q}]}}`,
		owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), owner.GetUID())
}

func (s *scene) apiService(service string, port int) *unstructured.Unstructured {
	s.t.Helper()
	return s.add(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.api.$NS.example.com}, spec: {
		group: api.$NS.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: $NS, name: %s, port: %d}}}`, service, port)
}

func (s *scene) awaitText(want string, read func() string) (got string) {
	s.t.Helper()
	sandboxtest.Eventually(s.t, func() error {
		if got = read(); !strings.Contains(got, want) {
			return fmt.Errorf("got %q, want %q in it", got, want)
		}
		return nil
	})
	return got
}

// awaitLog waits until a Pod's log, or the refusal to give it, holds want.
func (s *scene) awaitLog(pod string, options corev1.PodLogOptions, want string) string {
	s.t.Helper()
	return s.awaitText(want, func() string {
		result := s.Core.CoreV1().Pods(s.namespace).GetLogs(pod, &options).Do(s.t.Context())
		if err := result.Error(); err != nil {
			return err.Error()
		}
		data, _ := result.Raw()
		return string(data)
	})
}

// wantEvent does not wait: an Event comes before the status that it explains.
func (s *scene) wantEvent(pod, reason, message string) {
	s.t.Helper()
	events, err := s.Core.CoreV1().Events(s.namespace).List(s.t.Context(), metav1.ListOptions{FieldSelector: "type=Warning,involvedObject.name=" + pod})
	if err != nil {
		s.t.Fatal(err)
	}
	if !slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.Reason == reason && strings.Contains(e.Message, message) }) {
		s.t.Errorf("no Event %s with %q among %v", reason, message, events.Items)
	}
}

func (s *scene) report() sandbox.Report {
	s.t.Helper()
	report, err := s.sandbox.Report(s.t.Context())
	if err != nil {
		s.t.Fatal(err)
	}
	return report
}

// warnings returns the report's warnings that name the namespace, one on each line.
func (s *scene) warnings() (text string) {
	s.t.Helper()
	for _, warning := range s.report().Warnings {
		if strings.Contains(warning.Object, s.namespace) {
			text += strings.ReplaceAll(warning.Object+": "+warning.Message+"\n", s.namespace, "$NS")
		}
	}
	return text
}

func condition(kind, field string) string {
	return fmt.Sprintf(`{.status.conditions[?(@.type==%q)].%s}`, kind, field)
}
