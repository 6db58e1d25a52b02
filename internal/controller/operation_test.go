package controller_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"

	v1 "dunnage.dev/dunnage/api/v1"
	"dunnage.dev/dunnage/internal/controller"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// command starts "dunnage controller" for the scene's shard as a process, and returns it with a way to kill it.
func (s *scene) command(server string, args ...string) (process *os.Process, kill func()) {
	kubeconfig := filepath.Join(s.TempDir(), "kubeconfig")
	s.check(os.WriteFile(kubeconfig, fmt.Appendf(nil, `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
  clusters: [{name: a, cluster: {server: %q, insecure-skip-tls-verify: true}}], users: [{name: a, user: {token: %q}}]}`, server, s.own.BearerToken), 0o600))
	self, err := os.Executable()
	s.check(err)
	cmd := exec.Command(self, append([]string{"controller", "--kubeconfig", kubeconfig, "--shard", s.Namespace}, args...)...)
	cmd.Args[0] = "dunnage" // By this name clitest.Child knows to run the command line.
	var log strings.Builder
	cmd.Stderr = &log
	s.check(cmd.Start())
	kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	s.Cleanup(func() {
		if kill(); s.Failed() {
			s.Log(log.String())
		}
	})
	return cmd.Process, kill
}

func TestAControllerThatIsKilledInAMigrationLosesNothing(t *testing.T) {
	t.Parallel()
	const things, rewritten = 40, 10
	s := idleScene(t)
	target, err := url.Parse(s.own.Host)
	s.check(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(s.own))
	s.check(err)
	var rewrites, passed atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/things/") && !r.URL.Query().Has("dryRun") {
			if rewrites.Add(1) > rewritten {
				<-r.Context().Done()
				return
			}
			defer passed.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	_, kill := s.command(server.URL)

	crd := s.things("v1alpha1", sized)
	r := s.install("app", "", crd)
	for i := range things {
		s.kube.Apply(s.thing("v1alpha1", fmt.Sprint("thing-", i), fmt.Sprint("size: ", i)))
	}
	s.source("app", s.things("v1", sized))
	s.eventually(func() bool { return passed.Load() == rewritten && rewrites.Load() > rewritten }, "the migration has not begun")
	kill()
	s.kube.Await(crd, "{.status.storedVersions}", `["v1alpha1","v1"]`)

	s.start(controller.Options{LeaderElect: true})
	s.await(r, v1.ReasonSucceeded, "revision 3")
	s.hasHistory("app", "install:succeeded upgrade:interrupted upgrade:succeeded")
	s.kube.Await(crd, "{.status.storedVersions}{.spec.versions[*].name}", `["v1"]v1`)
	for i := range things {
		thing := s.thing("v1", fmt.Sprint("thing-", i), fmt.Sprint("size: ", i))
		s.kube.Await(thing, "{.spec.size}", fmt.Sprint(i))
		s.check(s.kube.TryApply(thing))
	}
}

func (s *scene) listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.check(err)
	return listener
}

func fetch(address, path string) (string, error) {
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", path, response.Status)
	}
	return string(body), err
}

func (s *scene) serves(listener net.Listener, path, text string) (body string) {
	s.Helper()
	sandboxtest.Eventually(s, func() (err error) {
		if body, err = fetch(listener.Addr().String(), path); err == nil && !strings.Contains(body, text) {
			err = fmt.Errorf("%s lacks %s", path, text)
		}
		return err
	})
	return body
}

func (s *scene) readyMetric() string {
	return fmt.Sprintf(`dunnage_release_ready{kind="Release",name="app",namespace=%q,reason="Succeeded"} 1`, s.Namespace)
}

func TestAStandbyAnswersItsProbesAndTakesOver(t *testing.T) {
	t.Parallel()
	s := idleScene(t)
	stop := s.start(controller.Options{LeaderElect: true})
	settings := s.settings("settings", "1")
	s.install("app", "", settings)
	health, metrics := s.listen(), s.listen()
	s.start(controller.Options{LeaderElect: true, Health: health, Metrics: metrics})
	s.serves(health, "/healthz", "ok")
	s.serves(health, "/readyz", "ok")
	if strings.Contains(s.serves(metrics, "/metrics", "go_goroutines"), "dunnage_release_ready") {
		t.Error("the standby works")
	}
	stop()
	s.serves(metrics, "/metrics", s.readyMetric())
	s.remove(settings)
	s.kube.Await(settings, value, "1")
	s.serves(metrics, "/metrics", `dunnage_drift_total{kind="Release"} 1`)
	s.serves(metrics, "/metrics", `dunnage_run_duration_seconds_count{kind="Release",outcome="done"} 1`)
}

func TestAControllerThatLosesTheLeadStopsItsRuns(t *testing.T) {
	t.Parallel()
	s := idleScene(t)
	ended := make(chan error, 1)
	go func() {
		ended <- controller.Run(t.Context(), s.own, controller.Options{Shard: s.Namespace, LeaderElect: true})
	}()
	r := s.create("app", "timeout: 1h", s.deployment("app", neverStarts))
	s.await(r, v1.ReasonProgressing, "Deployment")
	s.patch(sandboxtest.Ref("coordination.k8s.io/v1", "Lease", controller.DefaultNamespace, "dunnage-controller."+s.Namespace), "spec: {holderIdentity: another, leaseDurationSeconds: 3600}")
	s.eventually(func() bool { return s.history("app") == "install:interrupted" }, "the run goes on")
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "leader election lost") {
		t.Errorf("it ended with: %v", err)
	}
}

func TestAReleaseMovesBetweenShardsInMidRun(t *testing.T) {
	t.Parallel()
	s := idleScene(t)
	from, to := s.listen(), s.listen()
	s.start(controller.Options{Metrics: from})
	r := s.create("app", "timeout: 1h", s.deployment("app", neverStarts))
	s.await(r, v1.ReasonProgressing, "Deployment")
	s.serves(from, "/metrics", "dunnage_release_ready")

	s.patch(r, "metadata: {labels: {dunnage.dev/shard: "+s.Namespace+"-b}}")
	s.eventually(func() bool { return s.history("app") == "install:interrupted" }, "the old shard goes on")
	s.source("app", s.deployment("app", anyImage))
	s.start(controller.Options{Shard: s.Namespace + "-b", Metrics: to})
	s.serves(to, "/metrics", s.readyMetric())
	s.hasHistory("app", "install:interrupted install:succeeded")
	if strings.Contains(s.serves(from, "/metrics", ""), "dunnage_release_ready") {
		t.Error("the old shard still reports it")
	}
}
