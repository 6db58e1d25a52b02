package rukpak_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/cli/clitest"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/source/remotetest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

const (
	system = "dunnage-system"

	plain    = "core-rukpak-io-plain"
	registry = "core-rukpak-io-registry"
	helm     = "core-rukpak-io-helm"

	succeeded = "True UnpackSuccessful, True InstallationSucceeded"
)

// TestMain also stands for the image of deploy/manifests.
func TestMain(m *testing.M) {
	origin.Child()
	clitest.Child()
	if len(os.Args) > 1 && os.Args[1] == "controller" {
		clitest.Program()
	}
	sandboxtest.Main(m)
}

// scene is a sandbox in which the real controller runs behind its Deployment.
type scene struct {
	*sandboxtest.Client
	t          *testing.T
	config     *rest.Config
	kubeconfig string
	// registry is on loopback.
	registry string
}

func newScene(t *testing.T) scene {
	self, err := os.Executable()
	must(t, err)
	// The controller has to reach the test's registry.
	box := sandboxtest.Start(t, sandbox.Options{Confinement: sandbox.Unconfined, Run: append(sandboxtest.Runs(), sandbox.Run{Image: "example.com/dunnage", Command: []string{self}})})
	s := scene{config: box.Config(), kubeconfig: t.TempDir() + "/kubeconfig"}.in(t)
	must(t, box.WriteKubeconfig(s.kubeconfig))
	s.registry = s.serve(remotetest.Registry())
	t.Cleanup(func() {
		if t.Failed() {
			s.logController()
		}
	})
	return s
}

func (s scene) in(t *testing.T) scene {
	s.t, s.Client = t, sandboxtest.NewClient(t, s.config)
	return s
}

func (s scene) logController() {
	pods := s.Core.CoreV1().Pods(system)
	list, _ := pods.List(context.Background(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=dunnage"})
	for _, pod := range list.Items {
		text, _ := pods.GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(context.Background())
		s.t.Logf("%s:\n%s", pod.Name, text)
	}
}

func (s scene) serve(handler http.Handler) string {
	server := httptest.NewServer(handler)
	s.t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// dunnage runs a command, which must succeed, and returns all that it printed.
func (s scene) dunnage(args ...string) string {
	s.t.Helper()
	code, out, progress := clitest.Run(s.t, slices.Concat(args, []string{"--kubeconfig", s.kubeconfig})...)
	if code != 0 {
		s.t.Fatalf("dunnage %v exits with %d:\n%s%s", args, code, out, progress)
	}
	return out + progress
}

// image publishes the files of a txtar archive, and returns the source that names them.
func (s scene) image(tag, files string) string {
	remotetest.Push(s.t, s.registry+"/"+tag, files)
	return fmt.Sprintf("{type: image, image: {ref: '%s/%s'}}", s.registry, tag)
}

func (s scene) apply(text string) { s.Apply(fixture.Objects(text)...) }

// deploy applies a BundleDeployment. Further lines go in its spec.
func (s scene) deploy(name, class, source string, more ...string) *unstructured.Unstructured {
	s.t.Helper()
	own := map[string]string{registry: plain}[class] // Rukpak installs what its registry class has converted as plain files.
	if own == "" {
		own = class
	}
	bd := fixture.Objects(fmt.Sprintf(`apiVersion: core.rukpak.io/v1alpha1
kind: BundleDeployment
metadata: {name: %s}
spec:
  provisionerClassName: %s
  template:
    spec:
      provisionerClassName: %s
      source: %s
  %s`, name, own, class, source, strings.Join(more, "\n  ")))[0]
	s.Apply(bd)
	return bd
}

// reaches waits for the status and reason of both conditions at the latest generation, and returns their messages.
func (s scene) reaches(bd *unstructured.Unstructured, want string) string {
	s.t.Helper()
	live, err := s.Get(bd)
	must(s.t, err)
	const valid, installed = `.status.conditions[?(@.type=="HasValidBundle")]`, `.status.conditions[?(@.type=="Installed")]`
	template := fmt.Sprintf("{.status.observedGeneration}: {%[1]s.status} {%[1]s.reason}, {%[2]s.status} {%[2]s.reason}", valid, installed)
	return fmt.Sprint(s.Await(bd, template, fmt.Sprintf("%d: %s", live.GetGeneration(), want)).Object["status"])
}

// has reads an object once.
func (s scene) has(object *unstructured.Unstructured, want string, path ...string) *unstructured.Unstructured {
	s.t.Helper()
	live, err := s.Get(object)
	must(s.t, err)
	value, _, _ := unstructured.NestedFieldNoCopy(live.Object, path...)
	contains(s.t, fmt.Sprint(value), want)
	return live
}

func (s scene) deleteWith(bd *unstructured.Unstructured, policy metav1.DeletionPropagation) error {
	resource := schema.GroupVersionResource{Group: "core.rukpak.io", Version: "v1alpha1", Resource: "bundledeployments"}
	return dynamic.NewForConfigOrDie(s.config).Resource(resource).Delete(s.t.Context(), bd.GetName(), metav1.DeleteOptions{PropagationPolicy: &policy})
}

func (s scene) deleteInForeground(bd *unstructured.Unstructured) {
	must(s.t, s.deleteWith(bd, metav1.DeletePropagationForeground))
}

func configMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: %s}\ndata: {value: %q}\n", name, system, value)
}

func configMapRef(name string) *unstructured.Unstructured {
	return sandboxtest.Ref("v1", "ConfigMap", system, name)
}

func crdRef(name string) *unstructured.Unstructured {
	return sandboxtest.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name)
}

// thingCRD has string fields of the given names in its spec.
func thingCRD(group string, fields ...string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.%[1]s}
spec:
  group: %[1]s
  scope: Cluster
  names: {kind: Thing, plural: things}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {%s: {type: string}}}}}}}
`, group, strings.Join(fields, ": {type: string}, "))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("want %q in: %.2000s", want, text)
	}
}

func lacks(t *testing.T, text, unwanted string) {
	t.Helper()
	if strings.Contains(text, unwanted) {
		t.Errorf("%q is in: %.2000s", unwanted, text)
	}
}
