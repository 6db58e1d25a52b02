package controller_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/testr"
	authenticationv1 "k8s.io/api/authentication/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage"
	v1 "dunnage.dev/dunnage/api/v1"
	_ "dunnage.dev/dunnage/internal/build/headroom" // As in the command, whose memory the benchmark measures.
	"dunnage.dev/dunnage/internal/cli/clitest"
	"dunnage.dev/dunnage/internal/controller"
	"dunnage.dev/dunnage/internal/controller/origin"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestMain(m *testing.M) {
	origin.Child()
	clitest.Child()
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	sandboxtest.Main(m)
}

type object = *unstructured.Unstructured

// scene is a namespace, an API group and a shard of a test's own.
type scene struct {
	testing.TB
	*fixture.Fixture
	kube    *sandboxtest.Client
	objects client.Client
	library *dunnage.Client
	// own is the controller's identity, with the permissions of deploy/manifests and no others.
	own *rest.Config

	mu       sync.Mutex
	requests []request
}

type request struct{ user, method, path string }

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := idleScene(t)
	s.start(controller.Options{})
	return s
}

// idleScene has no controller yet. Its account "admin" may do anything, and "tenant" anything in the namespace.
func idleScene(t testing.TB) *scene {
	config, namespace := sandboxtest.Config(t), sandboxtest.Namespace(t)
	s := &scene{TB: t, Fixture: fixture.New(namespace+".example.com", namespace), kube: sandboxtest.NewClient(t, config)}
	for _, file := range []string{"crds/dunnage.dev_releases.yaml", "manifests/namespace.yaml", "manifests/rights.yaml", "manifests/policy.yaml"} {
		text, err := os.ReadFile("../../deploy/" + file)
		s.check(err)
		s.kube.Apply(fixture.Objects(string(text))...)
	}
	s.kube.Await(sandboxtest.Ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "releases.dunnage.dev"), `{.status.conditions[?(@.type=="Established")].status}`, "True")
	token, err := s.kube.Core.CoreV1().ServiceAccounts(controller.DefaultNamespace).CreateToken(t.Context(), "dunnage", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	s.check(err)
	s.own = rest.AnonymousClientConfig(config)
	s.own.BearerToken = token.Status.Token
	s.objects, err = client.New(config, client.Options{})
	s.check(err)
	s.library, err = dunnage.New(config)
	s.check(err)
	s.kube.Apply(s.binding("ClusterRoleBinding", "admin", "ClusterRole", "cluster-admin"), s.binding("RoleBinding", "tenant", "ClusterRole", "cluster-admin"))
	sandboxtest.Eventually(t, func() error {
		_, err := s.kube.Core.Discovery().ServerResourcesForGroupVersion("dunnage.dev/v1")
		return err
	})
	return s
}

// start runs a controller for the scene's shard, unless the options name another.
func (s *scene) start(options controller.Options) (stop func()) {
	config := rest.CopyConfig(s.own)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return spy{s, next} })
	if options.Shard == "" {
		options.Shard = s.Namespace
	}
	options.Sources.Allow = []string{"127.0.0.1"} // That is where the tests' servers are.
	var logging sync.RWMutex
	log := &quietAfterStop{TB: s.TB, mu: &logging}
	options.Log = testr.NewWithInterface(log, testr.Options{})
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- controller.Run(ctx, config, options) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			s.Errorf("the controller ended with: %v", err)
		}
		logging.Lock()
		defer logging.Unlock()
		log.stopped = true
	})
	s.Cleanup(stop)
	return stop
}

// quietAfterStop drops what controller-runtime logs after a manager has returned.
type quietAfterStop struct {
	testing.TB
	mu      *sync.RWMutex
	stopped bool
}

func (q *quietAfterStop) Log(args ...any) {
	q.mu.RLock()
	defer q.mu.RUnlock()
	if !q.stopped {
		q.TB.Log(args...)
	}
}

// spy notes the controller's requests, and fails the test if it asks for anything as itself that it may not have.
type spy struct {
	s    *scene
	next http.RoundTripper
}

func (t spy) RoundTrip(r *http.Request) (*http.Response, error) {
	seen := request{r.Header.Get("Impersonate-User"), r.Method, r.URL.Path}
	if r.URL.Query().Has("dryRun") || strings.Contains(r.URL.Path, "authorization.k8s.io/v1/self") {
		seen.method = http.MethodGet
	}
	t.s.mu.Lock()
	t.s.requests = append(t.s.requests, seen)
	t.s.mu.Unlock()
	response, err := t.next.RoundTrip(r)
	if err == nil && seen.user == "" && response.StatusCode == http.StatusForbidden && !strings.HasSuffix(seen.path, "/events") {
		t.s.Errorf("the controller asked as itself for %v", seen)
	}
	return response, err
}

// drain returns the requests since it was last called.
func (s *scene) drain() []request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

// passes counts the looks at a Release since the last drain.
func (s *scene) passes(name string) int { return s.asked(s.Namespace + "/releases/" + name) }

// asked counts the reads of a path with this end since the last drain.
func (s *scene) asked(path string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.requests {
		if r.method == http.MethodGet && strings.HasSuffix(r.path, path) {
			n++
		}
	}
	return n
}

func (s *scene) awaitPasses(name string, n int) {
	s.Helper()
	s.eventually(func() bool { return s.passes(name) >= n }, "%s has had fewer than %d passes", name, n)
}

// staysQuiet needs a short interval. It lets what is under way end, and then watches whole passes for a write.
func (s *scene) staysQuiet(name string) {
	s.Helper()
	s.drain()
	s.awaitPasses(name, 1)
	s.drain()
	s.awaitPasses(name, 3)
	s.wroteNothing()
}

func (s *scene) wroteNothing() {
	s.Helper()
	if writes := slices.DeleteFunc(s.drain(), func(r request) bool { return r.method == http.MethodGet }); len(writes) > 0 {
		s.Errorf("it wrote: %v", writes)
	}
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) eventually(holds func() bool, format string, args ...any) {
	s.Helper()
	sandboxtest.Eventually(s, func() error {
		if holds() {
			return nil
		}
		return fmt.Errorf(format, args...)
	})
}

func (s *scene) one(format string, args ...any) object {
	return fixture.Objects(strings.NewReplacer("$NS", s.Namespace, "$GROUP", s.Group).Replace(fmt.Sprintf(format, args...)))[0]
}

// patch makes a merge patch, written in YAML.
func (s *scene) patch(o object, text string) {
	s.Helper()
	data, err := yaml.YAMLToJSON([]byte(text))
	s.check(err)
	s.check(s.objects.Patch(s.Context(), o.DeepCopy(), client.RawPatch(types.MergePatchType, data)))
}

// remove does not wait.
func (s *scene) remove(o object, options ...client.DeleteOption) {
	s.Helper()
	s.check(s.objects.Delete(s.Context(), o.DeepCopy(), options...))
}

func (s *scene) exists(o object) bool {
	s.Helper()
	_, err := s.kube.Get(o)
	s.check(client.IgnoreNotFound(err))
	return err == nil
}

// source sets the ConfigMap that the Release of a name reads.
func (s *scene) source(name string, objects ...object) {
	s.Helper()
	s.kube.Apply(s.one(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s-source, namespace: $NS}, data: {all.yaml: %q}}`, name, fixture.YAML(objects...)))
}

// release returns a Release with these fields in its spec. It reads that ConfigMap as "admin", unless they say otherwise.
func (s *scene) release(name, fields string) object {
	if !strings.Contains(fields, "sources:") {
		fields = fmt.Sprintf("sources: [{configMap: {name: %s-source}}], %s", name, fields)
	}
	if !strings.Contains(fields, "serviceAccountName:") {
		fields = "serviceAccountName: admin, " + fields
	}
	return s.one(`{apiVersion: dunnage.dev/v1, kind: Release, metadata: {name: %s, namespace: $NS, labels: {dunnage.dev/shard: $NS}}, spec: {%s}}`, name, fields)
}

func (s *scene) create(name, fields string, objects ...object) object {
	s.Helper()
	s.source(name, objects...)
	r := s.release(name, fields)
	s.kube.Apply(r)
	return r
}

func (s *scene) install(name, fields string, objects ...object) object {
	s.Helper()
	r := s.create(name, fields, objects...)
	s.await(r, v1.ReasonSucceeded)
	return r
}

// await waits until the Ready condition speaks of the current spec, with a reason and with each phrase in its message.
func (s *scene) await(r object, reason string, phrases ...string) (live v1.Release) {
	s.Helper()
	sandboxtest.Eventually(s, func() error {
		o, err := s.kube.Get(r)
		if err != nil {
			return err
		}
		live = v1.Release{}
		s.check(runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &live))
		ready := apimeta.FindStatusCondition(live.Status.Conditions, v1.Ready)
		if ready == nil || ready.Reason != reason || live.Status.ObservedGeneration != live.Generation ||
			slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(ready.Message, p) }) {
			return fmt.Errorf("%s: want %s %q; status: %v", live.Name, reason, phrases, o.Object["status"])
		}
		return nil
	})
	return live
}

func (s *scene) named(name string) plan.Release {
	return plan.Release{Namespace: s.Namespace, Name: name}
}

// history gives each revision as "operation:state".
func (s *scene) history(name string) string {
	s.Helper()
	revisions, err := s.library.History(s.Context(), s.named(name))
	s.check(err)
	var all []string
	for _, r := range revisions {
		all = append(all, fmt.Sprintf("%s:%s", r.Operation, r.State))
	}
	return strings.Join(all, " ")
}

func (s *scene) hasHistory(name, want string) {
	s.Helper()
	if got := s.history(name); got != want {
		s.Errorf("the history is %q, want %q", got, want)
	}
}
