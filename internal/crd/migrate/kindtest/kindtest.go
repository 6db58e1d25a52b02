// Package kindtest gives a test a kind of its own, Thing, with no controller,
// and a way to disturb the requests of the code under test.
package kindtest

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

// Scene is a namespace and an API group of one test's own.
type Scene struct {
	*sandboxtest.Client
	Cluster          *kube.Cluster
	Namespace, Group string
	// CRDName is that of Thing.
	CRDName string

	t      *testing.T
	config *rest.Config
}

// New returns a scene in the shared sandbox, and makes the test parallel.
func New(t *testing.T) *Scene {
	t.Helper()
	t.Parallel()
	namespace := sandboxtest.Namespace(t)
	s := Scene{Namespace: namespace, Group: namespace + ".example.com", CRDName: "things." + namespace + ".example.com", t: t}
	return s.In(sandboxtest.Config(t))
}

// In returns a scene with the same names in another cluster, where nothing is created yet.
func (s Scene) In(config *rest.Config) *Scene {
	s.config, s.Client = config, sandboxtest.NewClient(s.t, config)
	s.Cluster = s.Through(func(r *http.Request, next http.RoundTripper) (*http.Response, error) { return next.RoundTrip(r) })
	return &s
}

// Check fails the test on an error.
func (s *Scene) Check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Filter stands between a client and the server.
type Filter func(r *http.Request, next http.RoundTripper) (*http.Response, error)

type filtered struct {
	filter Filter
	next   http.RoundTripper
}

func (f filtered) RoundTrip(r *http.Request) (*http.Response, error) { return f.filter(r, f.next) }

// Through returns clients whose requests pass a filter.
func (s *Scene) Through(filter Filter) *kube.Cluster {
	config := rest.CopyConfig(s.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return filtered{filter, next} })
	c, err := kube.New(config)
	s.Check(err)
	return c
}

// Writes reports whether a request changes something whose path contains this text.
func Writes(r *http.Request, path string) bool {
	onlyAsks := strings.Contains(r.URL.Path, "/services/https:") || strings.HasSuffix(r.URL.Path, "/selfsubjectaccessreviews")
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !onlyAsks && strings.Contains(r.URL.Path, path)
}

// Version is one version of Thing. Its status has a phase.
type Version struct {
	Name string
	// Spec is the properties of spec, as the inside of a YAML map on one line.
	Spec              string
	Storage, Unserved bool
}

// Define creates or changes the CRD of Thing, and waits until it is in force.
func (s *Scene) Define(versions ...Version) {
	s.t.Helper()
	text := fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions:`, s.CRDName, s.Group)
	for _, v := range versions {
		text += fmt.Sprintf(`
  - {name: %s, storage: %t, served: %t, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {
      spec: {type: object, properties: {%s}}, status: {type: object, properties: {phase: {type: string}}}}}}}`,
			v.Name, v.Storage || len(versions) == 1, !v.Unserved, v.Spec)
	}
	s.Apply(fixture.Objects(text)...)
	s.Check(s.Cluster.AwaitCRD(s.t.Context(), s.CRD(s.CRDName)))
}

// CRD reads a CRD.
func (s *Scene) CRD(name string) *meta.CRD {
	s.t.Helper()
	crd, err := s.Cluster.CRD(s.t.Context(), name)
	s.Check(err)
	return crd
}

// DeleteCRD deletes a CRD, with its objects, and waits until it has gone.
func (s *Scene) DeleteCRD(name string) {
	s.t.Helper()
	s.Delete(sandboxtest.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name))
}

// Things returns the resource of Thing at a version.
func (s *Scene) Things(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: s.Group, Version: version, Resource: "things"}
}

// Thing returns a Thing whose spec is given as the inside of a YAML map.
func (s *Scene) Thing(version, name, spec string) *unstructured.Unstructured {
	const format = "{apiVersion: %s/%s, kind: Thing, metadata: {name: %s, namespace: %s}, spec: {%s}}"
	return fixture.Objects(fmt.Sprintf(format, s.Group, version, name, s.Namespace, spec))[0]
}

// Populate applies Things that are named t0000, t0001 and so on.
func (s *Scene) Populate(version string, count int, spec string) {
	s.t.Helper()
	first := s.Thing(version, "t0000", spec)
	s.Apply(first)
	var group errgroup.Group
	group.SetLimit(16)
	for i := 1; i < count; i++ {
		group.Go(func() error {
			thing := first.DeepCopy()
			thing.SetName(fmt.Sprintf("t%04d", i))
			_, err := s.Cluster.Apply(s.t.Context(), s.Things(version), thing, kube.Write{Manager: "test"})
			return err
		})
	}
	s.Check(group.Wait())
}

// Secrets returns the Secrets of the namespace.
func (s *Scene) Secrets() []unstructured.Unstructured {
	s.t.Helper()
	list, err := s.Cluster.Dynamic.Resource(meta.Core("secrets")).Namespace(s.Namespace).List(s.t.Context(), metav1.ListOptions{})
	s.Check(err)
	return list.Items
}

// Load applies the objects of a YAML file to the namespace.
func (s *Scene) Load(path string) {
	s.t.Helper()
	data, err := os.ReadFile(path)
	s.Check(err)
	for _, object := range fixture.Objects(string(data)) {
		object.SetNamespace(s.Namespace)
		s.Apply(object)
	}
}

// EditSecret changes a Secret of the namespace behind Dunnage's back, even an immutable one.
func (s *Scene) EditSecret(name string, edit func(data map[string][]byte)) {
	s.t.Helper()
	secrets := s.Core.CoreV1().Secrets(s.Namespace)
	secret, err := secrets.Get(s.t.Context(), name, metav1.GetOptions{})
	s.Check(err)
	s.Check(secrets.Delete(s.t.Context(), name, metav1.DeleteOptions{}))
	edit(secret.Data)
	secret.ResourceVersion = ""
	_, err = secrets.Create(s.t.Context(), secret, metav1.CreateOptions{})
	s.Check(err)
}

// WantError fails the test unless err has each of these texts.
func (s *Scene) WantError(err error, texts ...string) {
	s.t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			s.t.Fatalf("got the error %v, want one with %q", err, text)
		}
	}
}

// Noise returns text of this length that hardly compresses, the same for the same seed.
func Noise(seed byte, length int) string {
	raw := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(raw) // It never fails.
	return base64.RawURLEncoding.EncodeToString(raw)[:length]
}

// RollOut applies the fixture operator, and waits until only this version of it runs.
func (s *Scene) RollOut(f *fixture.Fixture, options fixture.Options) {
	s.t.Helper()
	s.Apply(f.Operator(options)...)
	deployment, err := s.Get(sandboxtest.Ref("apps/v1", "Deployment", f.Namespace, fixture.Name))
	s.Check(err)
	want := " 1 1 1"
	if options.ScaledToZero {
		want = "   "
	}
	const counts = "{.status.observedGeneration} {.status.replicas} {.status.updatedReplicas} {.status.readyReplicas}"
	s.Await(deployment, counts, fmt.Sprint(deployment.GetGeneration(), want))
	s.Check(s.Cluster.AwaitCRD(s.t.Context(), s.CRD(f.WidgetCRDName())))
}
