//go:build !nosandbox && unix

package sandbox_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/backend"
)

const waitingReason = "{.status.phase} {.status.containerStatuses[*].state.waiting.reason}"

func TestPodRunsAndIsReported(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	pod := s.pod("a", `initContainers: [{name: first, image: reported-init}, {name: side, image: a, restartPolicy: Always}], containers: [{name: main, image: reported}]`)
	s.Await(pod, "{.status.phase} "+condition("Ready", "status"), "Running True")
	s.awaitLog("a", corev1.PodLogOptions{Container: "main"}, "simulates image reported")
	s.Delete(pod)
	if images := s.report().Images; !slices.Contains(images, "reported") || !slices.Contains(images, "reported-init") {
		t.Errorf("images: %v", images)
	}
}

func TestImageThatCrashes(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	pod := s.pod("a", `containers: [{name: main, image: "example.com/dunnage-crash:2"}]`)
	s.Await(pod, waitingReason+" {.status.containerStatuses[*].lastState.terminated.exitCode}", "Running CrashLoopBackOff 1")
	s.wantEvent("a", "BackOff", "container main")
	s.awaitLog("a", corev1.PodLogOptions{Previous: true}, "crashes on purpose")
	s.Delete(pod)
}

func TestImageThatNeverStarts(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	pod := s.pod("a", `containers: [{name: main, image: dunnage-pending}]`)
	s.Await(pod, waitingReason+": {.status.containerStatuses[*].state.waiting.message}", "Pending ContainerCreating: image dunnage-pending never starts, on purpose")
	s.wantEvent("a", "Failed", "never starts")
	s.awaitLog("a", corev1.PodLogOptions{}, "is waiting to start")
	s.Delete(pod)
}

func TestMissingSourceIsAWarningUntilItExists(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Await(s.pod("a", `containers: [{name: main, image: a, envFrom: [{configMapRef: {name: settings}}]}],
		volumes: [{name: a, secret: {secretName: late}}, {name: b, secret: {secretName: spare, optional: true}}]`), condition("Ready", "status"), "True")
	const settings = "Pod $NS/a: needs ConfigMap $NS/settings, which nothing created here; in a cluster that lacks it too, its Pod would wait\n"
	if got := s.warnings(); !strings.Contains(got, settings) || !strings.Contains(got, "Secret $NS/late") {
		t.Errorf("warnings:\n%s", got)
	}
	s.add(`{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: late}}`)
	s.awaitText("["+settings+"]", func() string { return "[" + s.warnings() + "]" })
}

func TestWebhookAnswersWhileItsPodIsReady(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"Mutating", "Validating"} {
		t.Run(kind, func(t *testing.T) {
			s := newScene(t)
			s.service("hook", 9443)
			pod := s.pod("hook", `containers: [{name: main, image: dunnage-pending}]`)
			configuration := s.webhook(kind, `{service: {namespace: $NS, name: hook, path: /any/path}}`)
			s.awaitSecret("no endpoints available")
			s.Delete(pod)

			pod = s.pod("hook", `containers: [{name: main, image: a}]`)
			s.awaitSecret("<nil>")
			s.awaitInjection(configuration)
			s.Delete(pod)
			s.awaitSecret("no endpoints available")
			want := sandbox.Webhook{Kind: configuration.GetKind(), Configuration: s.namespace, Name: "hook.example.com"}
			if got := s.report().Webhooks; !slices.Contains(got, want) {
				t.Errorf("webhooks: %v", got)
			}
		})
	}
}

func TestConversionChangesOnlyTheVersion(t *testing.T) {
	s := newScene(t)
	s.service("hook", 9443)
	s.pod("hook", `containers: [{name: main, image: a}]`)
	// Generators ship a line break as the placeholder for a CA.
	crd := s.crd(`{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {namespace: $NS, name: hook}}}}`)
	s.awaitInjection(crd)
	s.Apply(s.thing("v1"))
	s.Await(s.thing("v2"), "{.apiVersion} {.spec}", s.namespace+`.example.com/v2 {"size":3}`)
	if got := s.report().Conversions; !slices.Contains(got, sandbox.Conversion{CRD: crd.GetName(), Objects: 1}) {
		t.Errorf("conversions: %v", got)
	}
	s.Delete(crd)
}

// This test is not parallel: an APIService that is down holds up every namespace's deletion.
func TestAPIServiceIsAvailableWhileItsPodIsReady(t *testing.T) {
	s := newScene(t)
	s.service("api", 8443)
	api := s.apiService("api", 443)
	s.Await(api, condition("Available", "status"), "False")
	pod := s.pod("api", `containers: [{name: main, image: a}]`)
	s.Await(api, condition("Available", "status"), "True")
	s.awaitInjection(api)
	if got := s.report().APIServices; !slices.Contains(got, api.GetName()) {
		t.Errorf("APIServices: %v", got)
	}
	// Namespaces go only if discovery of the whole cluster works.
	s.Delete(s.add(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS-other}}`))
	s.Delete(pod)
	s.Await(api, condition("Available", "status"), "False")
	s.Delete(api)
}

// awaitInjection waits until the simulation's field manager owns a caBundle of the object.
func (s *scene) awaitInjection(object *unstructured.Unstructured) {
	s.t.Helper()
	s.awaitText("f:caBundle", func() string {
		live, err := s.Get(object)
		if err != nil {
			return err.Error()
		}
		entries := live.GetManagedFields()
		if i := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == backend.FieldManager }); i >= 0 {
			return entries[i].FieldsV1.String()
		}
		return "no entry of the simulation"
	})
}
