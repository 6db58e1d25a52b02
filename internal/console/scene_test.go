package console

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// scene is a namespace and an API group of one test, and a console.
type scene struct {
	testing.TB
	*fixture.Fixture
	kube    *sandboxtest.Client
	client  *dunnage.Client
	config  *rest.Config
	release plan.Release
	url     string
}

func newScene(t testing.TB) *scene {
	return sceneIn(t, sandboxtest.Config(t), sandboxtest.Namespace(t))
}

func sceneIn(t testing.TB, config *rest.Config, namespace string) *scene {
	s := &scene{TB: t, Fixture: fixture.New(namespace+".example.com", namespace), kube: sandboxtest.NewClient(t, config), config: config,
		release: plan.Release{Namespace: namespace, Name: "shop"}}
	var err error
	s.client, err = dunnage.New(config)
	s.check(err)
	s.serve(config, Options{})
	return s
}

// serve gives the scene a new console. Unless the options have a token, each request is signed in.
func (s *scene) serve(config *rest.Config, options Options) {
	options.Cluster, options.Namespace = "test", s.Namespace
	signedIn := options.Token == ""
	options.Token = cmp.Or(options.Token, NewToken())
	handler, err := New(s.Context(), config, options)
	s.check(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if signedIn {
			r.Header.Set("Authorization", "Bearer "+options.Token)
		}
		handler.ServeHTTP(w, r)
	}))
	s.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	s.url = server.URL
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) expand(text string) string {
	return strings.NewReplacer("$NS", s.Namespace, "$GROUP", s.Group).Replace(text)
}

func (s *scene) objects(yaml string) []*unstructured.Unstructured {
	return fixture.Objects(s.expand(yaml))
}

func bundleOf(objects ...*unstructured.Unstructured) *bundle.Bundle {
	b := &bundle.Bundle{Sources: []bundle.Source{{Location: "./deploy"}}}
	for _, object := range objects {
		b.Objects = append(b.Objects, bundle.Object{Unstructured: object})
	}
	return b
}

func (s *scene) install(b *bundle.Bundle) {
	s.Helper()
	if result, err := s.client.Apply(s.Context(), s.release, b, dunnage.Options{Timeout: 2 * time.Minute}); err != nil {
		s.Fatalf("%v: %+v, %+v", err, result.Findings, result.Plan)
	}
}

// begin starts a run, and returns a function that interrupts it.
func (s *scene) begin(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	done := make(chan struct{})
	go func() { defer close(done); run(ctx) }()
	stop = func() { cancel(); <-done }
	s.Cleanup(stop)
	return stop
}

func (s *scene) get(path string) (int, string) {
	s.Helper()
	response, err := http.Get(s.url + s.expand(path))
	s.check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.check(err)
	return response.StatusCode, string(body)
}

// await asks for a page until it has each of the texts, and none of those that begin with "!".
func (s *scene) await(path string, texts ...string) {
	s.Helper()
	sandboxtest.Eventually(s, func() error {
		_, body := s.get(path)
		return s.match(path, body, texts)
	})
}

func (s *scene) match(where, body string, texts []string) error {
	for _, text := range texts {
		if text, absent := strings.CutPrefix(s.expand(text), "!"); strings.Contains(body, text) == absent {
			return fmt.Errorf("%s: has %q: %t; it is:\n%.6000s", where, text, absent, body)
		}
	}
	return nil
}

// awaitJSON asks for a route's data until it is as wanted.
func awaitJSON[T any](s *scene, path string, wanted func(T) bool) (data T) {
	s.Helper()
	sandboxtest.Eventually(s, func() error {
		status, body := s.get(apiPrefix + path)
		data = *new(T)
		if err := json.Unmarshal([]byte(body), &data); err != nil || status != http.StatusOK || !wanted(data) {
			return fmt.Errorf("%s: status %d: %.6000s", path, status, body)
		}
		return nil
	})
	return data
}

// noteCRD has no status subresource, so that a test can write a status.
const noteCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: notes.$GROUP}
spec:
  group: $GROUP
  scope: Namespaced
  names: {kind: Note, plural: notes}
  versions:
  - name: v1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Mood, type: string, jsonPath: .spec.mood}
    - {name: Says, type: string, jsonPath: '.status.conditions[0].message'}
    schema:
      openAPIV3Schema:
        type: object
        description: A Note is for <b>tests</b>.
        properties:
          status: {type: object, x-kubernetes-preserve-unknown-fields: true}
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            required: [mood]
            properties:
              mood: {type: string, description: How it feels., maxLength: 40}
              lines: {type: array, items: {type: object, properties: {indent: {type: integer, default: 4}}}}
`

func (s *scene) note(name, mood string) *unstructured.Unstructured {
	note := sandboxtest.Ref(s.Group+"/v1", "Note", s.Namespace, name)
	note.Object["spec"] = map[string]any{"mood": mood}
	return note
}

func withReady(object *unstructured.Unstructured, status, message string) *unstructured.Unstructured {
	object.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": status, "reason": "Tested", "message": message}}}
	return object
}
