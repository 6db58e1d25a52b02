// Package e2e has what the end-to-end tests share. Each package below it tests one topic through the public library,
// on a sandbox of its own. A test begins with NewScene, which gives it a release, a namespace and an API group.
package e2e

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

type (
	// Object is any Kubernetes object.
	Object = *unstructured.Unstructured
	// Objects is a list of them.
	Objects = []Object
)

// Scene is one release, in a namespace and an API group of its own.
type Scene struct {
	*testing.T
	*fixture.Fixture
	Config  *rest.Config
	Kube    *sandboxtest.Client
	Client  *dunnage.Client
	Release plan.Release
	// Options are those of the runs that follow.
	Options dunnage.Options
	// Interrupt does to the run under way what Ctrl-C does.
	Interrupt func()

	mu       sync.Mutex
	requests []string
	// intercept, if set, sees each of the client's requests first, and may fail it.
	intercept func(*http.Request) error
}

// NewScene returns a scene in the sandbox that the package shares. The test runs in parallel with others.
func NewScene(t *testing.T) *Scene {
	t.Parallel()
	s := SceneIn(t, sandboxtest.Config(t), sandboxtest.Namespace(t))
	t.Cleanup(s.deleteCRDs)
	return s
}

// NewIsolatedScene is for a test that breaks something for a whole cluster, or needs one that nothing else breaks.
func NewIsolatedScene(t *testing.T) *Scene {
	t.Parallel()
	return SceneIn(t, sandboxtest.Fresh(t), "own")
}

// SceneIn returns a scene in a given cluster and namespace.
func SceneIn(t *testing.T, config *rest.Config, namespace string) *Scene {
	s := &Scene{T: t, Fixture: fixture.New(namespace+".example.com", namespace), Config: config, Kube: sandboxtest.NewClient(t, config),
		Release: plan.Release{Namespace: namespace, Name: "app"}, Options: dunnage.Options{Timeout: 90 * time.Second}}
	s.Kube.Manager = "writer-" + namespace // A run takes all that one field manager has written for one operator's work.
	s.Connect(config)
	return s
}

// Connect has the runs that follow use this configuration.
func (s *Scene) Connect(config *rest.Config) {
	config = rest.CopyConfig(config)
	config.Wrap(s.Spy)
	var err error
	s.Client, err = dunnage.New(config)
	s.Check(err)
}

// Sibling returns another release in the same namespace and group.
func (s *Scene) Sibling(name string) *Scene {
	other := SceneIn(s.T, s.Config, s.Namespace)
	other.Fixture, other.Release.Name = s.Fixture, name
	return other
}

// Check fails the test on an error.
func (s *Scene) Check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}
