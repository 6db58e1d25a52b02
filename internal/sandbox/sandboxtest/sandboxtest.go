// Package sandboxtest gives tests a real API server.
//
//	func TestMain(m *testing.M) { sandboxtest.Main(m) }
//
// A package that uses testscript, whose Main never returns, writes:
//
//	func TestMain(m *testing.M) {
//		sandboxtest.Children()
//		testscript.Main(sandboxtest.Wrap(m), commands)
//	}
//
// All tests of a binary share one sandbox. A test that breaks a whole cluster,
// with an APIService that is down or a CRD whose objects cannot be converted,
// blocks the deletion of every namespace in it, and should use Fresh.
//
// DUNNAGE_TEST_KUBERNETES chooses another Kubernetes: a version to emulate, or
// the absolute path of a kube-apiserver program.
package sandboxtest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/wire"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/internal/test/fixture/operator"
)

// shared is a test binary's sandbox. It has to be global: TestMain has no way
// to hand a value to a test.
var shared struct {
	sync.Mutex
	sandbox *sandbox.Sandbox
	err     error
}

// Runner is what testing.M and testscript.TestingM have in common.
type Runner interface{ Run() int }

// Main is a whole TestMain.
func Main(m Runner) {
	Children()
	os.Exit(Wrap(m).Run())
}

// Children runs the control plane or the fixture operator, and exits, if this
// process was started as one of them. Otherwise it returns.
func Children() {
	// The race detector is for Dunnage: under it the control plane is many times slower.
	if program := os.Getenv("DUNNAGE_TEST_PLANE"); program != "" && os.Getenv(wire.PlaneVariable) != "" {
		panic(syscall.Exec(program, []string{program}, os.Environ()))
	}
	sandbox.Child()
	operator.Child()
}

// Wrap returns a Runner that calls Stop after the tests.
func Wrap(m Runner) Runner { return stopping{m} }

type stopping struct{ Runner }

func (s stopping) Run() int {
	defer Stop()
	return s.Runner.Run()
}

// Stop ends the shared sandbox, if it was started.
func Stop() {
	shared.Lock()
	defer shared.Unlock()
	if shared.sandbox != nil {
		shared.sandbox.Stop()
		shared.sandbox = nil
	}
}

// Runs returns the entries that run the fixture operator for its images.
func Runs() []sandbox.Run {
	self, err := os.Executable()
	if err != nil {
		panic(err)
	}
	return []sandbox.Run{
		{Image: fixture.Image(1), Command: operator.Command(self, 1)},
		{Image: fixture.Image(2), Command: operator.Command(self, 2)},
	}
}

// Shared returns the test binary's sandbox, and starts it on first use.
func Shared(t testing.TB) *sandbox.Sandbox {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.sandbox == nil && shared.err == nil {
		shared.sandbox, shared.err = sandbox.Start(context.Background(), chosen(sandbox.Options{Run: Runs()}))
	}
	return started(t, shared.sandbox, shared.err)
}

// Start returns a sandbox of the test's own, which ends with the test.
func Start(t testing.TB, options sandbox.Options) *sandbox.Sandbox {
	t.Helper()
	s, err := sandbox.Start(t.Context(), chosen(options))
	t.Cleanup(started(t, s, err).Stop)
	return s
}

// chosen applies DUNNAGE_TEST_KUBERNETES, unless the test asks for a version itself.
func chosen(options sandbox.Options) sandbox.Options {
	switch choice := os.Getenv("DUNNAGE_TEST_KUBERNETES"); {
	case options.KubeVersion != "":
	case filepath.IsAbs(choice):
		options.APIServer = choice
	default:
		options.KubeVersion = choice
	}
	return options
}

func started(t testing.TB, s *sandbox.Sandbox, err error) *sandbox.Sandbox {
	t.Helper()
	if errors.Is(err, sandbox.ErrUnavailable) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Since skips a test of something that Kubernetes has had only since a version such as "1.30".
func Since(t testing.TB, least string) {
	t.Helper()
	info, err := kubernetes.NewForConfigOrDie(Config(t)).ServerVersion()
	if err != nil {
		t.Fatal(err)
	}
	if version.MustParseGeneric(info.GitVersion).LessThan(version.MustParseGeneric(least)) {
		t.Skipf("it needs Kubernetes %s, and this is %s", least, info.GitVersion)
	}
}

// Config returns an administrator's configuration for the shared sandbox.
func Config(t testing.TB) *rest.Config {
	t.Helper()
	return Shared(t).Config()
}

// Fresh returns an administrator's configuration for a new, empty sandbox that
// runs the fixture's images and ends with the test.
func Fresh(t testing.TB) *rest.Config {
	t.Helper()
	return Start(t, sandbox.Options{Run: Runs()}).Config()
}

// Kubeconfig returns the path of an administrator's kubeconfig for the shared sandbox.
func Kubeconfig(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := Shared(t).WriteKubeconfig(path); err != nil {
		t.Fatal(err)
	}
	return path
}

// Namespace creates a namespace with a unique name in the shared sandbox, and
// waits for its default ServiceAccount. When the test ends its Deployments are
// deleted, so that their programs stop.
func Namespace(t testing.TB) string {
	t.Helper()
	client, err := kubernetes.NewForConfig(Config(t))
	if err != nil {
		t.Fatal(err)
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "test-" + rand.String(8)}}
	if _, err := client.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = client.AppsV1().Deployments(namespace.Name).DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{})
	})
	Eventually(t, func() error {
		_, err := client.CoreV1().ServiceAccounts(namespace.Name).Get(t.Context(), "default", metav1.GetOptions{})
		return err
	})
	return namespace.Name
}

// Eventually calls try until it returns nil, and fails the test with its last
// error after a time that is long enough for a loaded machine.
func Eventually(t testing.TB, try func() error) {
	t.Helper()
	deadline := time.Now().Add(2 * time.Minute)
	delay := wait.Backoff{Duration: 10 * time.Millisecond, Factor: 2, Steps: 5, Cap: 200 * time.Millisecond}.DelayFunc()
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(delay())
	}
}
