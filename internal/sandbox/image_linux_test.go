//go:build !nosandbox

package sandbox_test

import (
	"archive/tar"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/image/imagetest"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/internal/test/fixture/operator"
	"dunnage.dev/dunnage/internal/test/toolbox"
)

const (
	tool = "example.com/tool:1"
	// local is the toolbox as a program of --run.
	local = "example.com/local"
)

// imageScene is a scene whose sandbox pulls every image, and confines its programs.
type imageScene struct {
	*scene
	// private is a folder of the user's, with the files "secret" and "linked".
	private string
}

func TestImages(t *testing.T) {
	sandboxtest.NeedsNamespaces(t)
	t.Setenv("USERS_VARIABLE", "leaked")
	private := t.TempDir()
	for _, name := range []string{"secret", "linked"} {
		if err := os.WriteFile(filepath.Join(private, name), []byte("leaked"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	inheritFolder(t, private)
	link := func(name, target string) imagetest.File {
		return imagetest.File{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}}
	}
	registry := imagetest.NewRegistry(t)
	registry.Push(tool, imagetest.New(t,
		imagetest.Config{
			Entrypoint: []string{"tool", toolbox.Marker}, Cmd: []string{"echo default"}, User: "app", WorkingDir: "/srv",
			Env: []string{"PATH=/opt/bin", "COLOUR=grey", "SHAPE=round"}, StopSignal: "SIGQUIT",
			Volumes: map[string]struct{}{"/srv/old": {}, "/var/run/state": {}},
		},
		imagetest.Self(t, "/opt/bin/tool"),
		imagetest.NewLayer(t,
			imagetest.Text("etc/passwd", "root:x:0:0::/root:\napp:x:1000:2000::/home/app:\n"), imagetest.Text("srv/motto", "original"),
			imagetest.Text("srv/old/file", "old"), link("var/run", "/run"), link("trap", private), link("proc", private),
			link("etc/resolv.conf", "../../../../../.."+private+"/linked"))))
	box := sandboxtest.Start(t, sandbox.Options{
		Pull: sandbox.Pull{Patterns: []string{"example.com/*"}}, Images: registry.Store(t),
		Run: []sandbox.Run{{Image: local, Command: []string{must(os.Executable()), toolbox.Marker}}}, Confinement: sandbox.Confined,
	})
	for name, try := range map[string]func(imageScene){
		"settings": imageGetsItsSettings, "writes": imageIsNeverChanged, "volumes": imageGetsItsVolumes, "order": containersStartAndStopInOrder,
		"services": podsReachServicesAndEachOther, "probes": probesAreMade, "restarts": failedProbesRestart, "failures": failuresAreReported,
		"bounds": boundsAreKept, "confined": imageIsConfined, "links": linksLeadNowhere, "program": programIsConfined,
		"webhook": imageServesWebhooks, "aggregated": imageServesAnAPI, "kubelet": podsAreTreatedAsOnANode,
	} {
		// Each case runs to its end, beside the others. The variable above rules out t.Parallel.
		defer runBeside(t, name, func(t *testing.T) {
			s := imageScene{sceneIn(t, box, name), private}
			s.addNamespace()
			try(s)
		})()
	}
}

func runBeside(t *testing.T, name string, test func(*testing.T)) (wait func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		t.Run(name, test)
	}()
	return func() { <-done }
}

// steps turns lines of "STEP = RESULT" into a container's args.
func steps(script string) string {
	var args []string
	for line := range strings.Lines(strings.TrimSpace(script)) {
		step, _, _ := strings.Cut(strings.TrimSpace(line), " =")
		args = append(args, fmt.Sprintf("%q", step))
	}
	return "[" + strings.Join(args, ", ") + "]"
}

// play runs a Pod whose container "main" takes the steps of a script, and expects its results. A result that starts with
// "..." need only end in the rest. container and spec have further fields.
func (s imageScene) play(name, script, container, spec string) *unstructured.Unstructured {
	s.t.Helper()
	pod := s.begin(name, script, container, spec)
	s.expect(name, script)
	return pod
}

func (s imageScene) begin(name, script, container, spec string) *unstructured.Unstructured {
	s.t.Helper()
	if !strings.Contains(container, "image:") {
		container = "image: '" + tool + "', " + container
	}
	return s.pod(name, `restartPolicy: Never, containers: [{name: main, args: %s, %s}], %s`, steps(script), container, spec)
}

func (s imageScene) expect(name, script string) {
	s.t.Helper()
	got := strings.Split(s.awaitLog(name, corev1.PodLogOptions{Container: "main"}, "done\n"), "\n")
	for i, want := range strings.Split(strings.TrimSpace(script), "\n") {
		want, line := strings.TrimSpace(want), strings.TrimSpace(got[min(i, len(got)-1)])
		start, end, _ := strings.Cut(want, "...")
		loose := end != "" && strings.HasPrefix(line, start) && strings.HasSuffix(line, end)
		if line != want && !loose {
			s.t.Errorf("Pod %s printed %q, want %q", name, line, want)
		}
	}
}

func imageGetsItsSettings(s imageScene) {
	s.add(`{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: $NS, name: robot}}`)
	s.play("a", `
		id = 1000 2000
		pwd = /srv
		hostname = a
		env HOME = /home/app
		env SHAPE = round
		env COLOUR = very blue
		env LIMIT = 4096
		whoami = system:serviceaccount:settings:robot
		whoami kubernetes.default.svc = system:serviceaccount:settings:robot
		read /run/secrets/kubernetes.io/serviceaccount/namespace = settings`,
		`env: [{name: HUE, value: blue}, {name: COLOUR, value: "very $(HUE)"}, {name: LIMIT, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}]`,
		"serviceAccountName: robot")
	s.play("b", `
		id = 7 8
		pwd = /made/here
		read /srv/old/file = old
		write /srv/old/new x = ok
		write /run/state/new x = ok
		write /srv/new x = ...read-only file system`,
		`command: [/opt/bin/tool, toolbox], workingDir: /made/here, securityContext: {runAsUser: 7, readOnlyRootFilesystem: true}`, "securityContext: {runAsGroup: 8}")
	s.Await(s.pod("c", `restartPolicy: Never, containers: [{name: main, image: %q}]`, tool), "{.status.phase}", "Succeeded")
	s.awaitLog("c", corev1.PodLogOptions{}, "echo default = ok\n")
	if images := s.report().Images; len(images) > 0 {
		s.t.Errorf("simulated %v", images)
	}
}

func imageIsNeverChanged(s imageScene) {
	s.play("a", `
		write /srv/motto changed = ok
		write /srv/new new = ok
		remove /srv/old = ok
		chown /srv/motto = ok
		read /srv/motto = changed`, "", "")
	s.play("b", `
		read /srv/motto = original
		list /srv = [motto old]`, "", "")
}

func imageGetsItsVolumes(s imageScene) {
	const settings = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: settings}, data: {colour: %s}}`
	s.add(settings, "blue")
	s.add(`{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: keys}, stringData: {key: open}}`)
	s.add(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: $NS, name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	const volumes = `volumes: [{name: settings, configMap: {name: settings}}, {name: keys, secret: {secretName: keys, defaultMode: 0500}},
		{name: data, persistentVolumeClaim: {claimName: data}}, {name: about, downwardAPI: {items: [{path: app, fieldRef: {fieldPath: "metadata.labels['app']"}}]}}]`
	const script = `
		read /etc/app/colour = blue
		read /etc/app/keys/key = open
		mode /etc/app/keys/key = -r-x------
		read /srv/motto = blue
		read /about/app = a
		write /etc/app/new x = ...read-only file system
		write /data/kept yes = ok
		await /etc/app/colour red = ok
		read /srv/motto = blue`
	s.begin("a", script, `env: [{name: PART, value: one}], volumeMounts: [{name: keys, mountPath: /etc/app/keys}, {name: settings, mountPath: /etc/app},
		{name: settings, mountPath: /srv/motto, subPath: colour}, {name: data, mountPath: /data, subPathExpr: "parts/$(PART)"}, {name: about, mountPath: /about}]`, volumes)
	s.awaitLog("a", corev1.PodLogOptions{}, "write /data/kept")
	s.add(settings, "red")
	s.expect("a", script)
	s.play("b", `read /all/parts/one/kept = yes`, `volumeMounts: [{name: data, mountPath: /all}]`, volumes)
	s.play("c", `
		read /srv/motto = original
		list /srv/old = []`, `volumeMounts: [{name: file, mountPath: /srv/motto}, {name: folder, mountPath: /srv/old}]`,
		`volumes: [{name: file, hostPath: {path: /etc/motto}}, {name: folder, hostPath: {path: /var/old}}]`)
}

func containersStartAndStopInOrder(s imageScene) {
	const mount = `volumeMounts: [{name: shared, mountPath: /shared}]`
	pod := s.pod("a", `volumes: [{name: shared, emptyDir: {}}], initContainers: [
		{name: first, image: %q, args: ["write /shared/first yes"], %s},
		{name: sidecar, image: %[1]q, restartPolicy: Always, %[2]s, startupProbe: {httpGet: {path: /shared/warm, port: 80}, failureThreshold: 20},
			args: ["serve :80 sidecar", "need /shared/first", "allocate 20", "write /shared/warm yes", hold, "read /shared/last"]}],
		containers: [{name: main, image: %[1]q, %[2]s, args: ["need /shared/warm", "get localhost:80/", hold, "read /shared/hook", "write /shared/last main"],
			lifecycle: {postStart: {exec: {command: [tool, toolbox, "write /srv/started yes"]}}, preStop: {exec: {command: [tool, toolbox, "write /shared/hook ran"]}}},
			readinessProbe: {exec: {command: [tool, toolbox, "need /srv/started"]}}}]`, tool, mount)
	s.Await(pod, condition("Ready", "status")+" {.status.containerStatuses[*].restartCount}", "True 0")
	s.awaitLog("a", corev1.PodLogOptions{Container: "main"}, "get localhost:80/ = sidecar\nholding")
	main, sidecar := s.follow("a", "main"), s.follow("a", "sidecar")
	s.Delete(pod)
	if got := main(); !strings.Contains(got, "signal = quit\nread /shared/hook = ran\n") {
		s.t.Errorf("the main container printed %q", got)
	}
	if got := sidecar(); !strings.Contains(got, "read /shared/last = main\n") {
		s.t.Errorf("the sidecar printed %q", got)
	}
}

// follow opens a container's log, and returns a function that reads it to its end.
func (s imageScene) follow(pod, container string) func() string {
	stream := must(s.Core.CoreV1().Pods(s.namespace).GetLogs(pod, &corev1.PodLogOptions{Container: container, Follow: true}).Stream(s.t.Context()))
	return func() string {
		defer func() { _ = stream.Close() }()
		return string(must(io.ReadAll(stream)))
	}
}

func podsReachServicesAndEachOther(s imageScene) {
	const service = `{apiVersion: v1, kind: Service, metadata: {namespace: $NS, name: %s}, spec: {%s}}`
	s.add(service, "web", `selector: {app: server}, clusterIP: 10.96.0.77, ports: [{name: http, port: 443, targetPort: http}]`)
	s.add(service, "peers", `selector: {app: server}, clusterIP: None`)
	s.add(service, "alias", `type: ExternalName, externalName: web.services.svc.cluster.local`)
	server := s.pod("server", `hostname: first, subdomain: peers, containers: [{name: main, image: %q, args: ["serve :443 server", hold], ports: [{name: http, containerPort: 443}]}]`, tool)
	s.Await(server, condition("Ready", "status"), "True")
	// The client listens on the Service's port too, which is also that of the API server.
	s.play("client", `
		serve :443 client = ok
		get web:443/ = server
		get web.services.svc.cluster.local:443/ = server
		get alias.services:443/ = server
		get peers:443/ = server
		get first.peers:443/ = server
		get client:443/ = client
		srv _http._tcp.web.services.svc.cluster.local = web.services.svc.cluster.local. 443
		env WEB_SERVICE_HOST = 10.96.0.77
		whoami = system:serviceaccount:services:default
		dial web:444 = ...connection refused
		lookup absent.services = ...no such host
		lookup vault.invalid = ...no such host`, "", "")
	if got, want := s.warnings(), "Pod $NS/client: looked up vault.invalid, but the sandbox has no outside network\n"; got != want {
		s.t.Errorf("warnings: %q", got)
	}
}

func probesAreMade(s imageScene) {
	const spec = `containers: [{name: main, image: %q, args: ["serve :80", "serve 127.0.0.1:81", "grpc :82", hold], readinessProbe: {%s, periodSeconds: 1}}]`
	passes := map[string]string{"http": "httpGet: {port: 80}", "tcp": "tcpSocket: {port: 80}", "grpc": "grpc: {port: 82}"}
	fails := map[string][2]string{
		"bad-http": {"httpGet: {port: 80, path: /absent}", "statuscode: 503"},
		"loopback": {"tcpSocket: {port: 81}", "connection refused"},
		"bad-grpc": {"grpc: {port: 82, service: other}", "unknown service"},
		"bad-exec": {`exec: {command: [tool, toolbox, "need /absent"]}`, "tool exited with 1: stat /absent"},
	}
	for name, probe := range passes {
		s.Await(s.pod(name, spec, tool, probe), condition("Ready", "status"), "True")
	}
	expands := s.pod("expands", `containers: [{name: main, image: %q, args: [hold], env: [{name: FILE, value: /srv/motto}],
		readinessProbe: {exec: {command: [tool, toolbox, "need $(FILE)"]}}}]`, tool)
	s.Await(expands, condition("Ready", "status"), "True")
	for name, probe := range fails {
		pod := s.pod(name, spec, tool, probe[0])
		s.awaitLog(name, corev1.PodLogOptions{}, "holding")
		s.awaitText(probe[1], func() string { return s.events(name) })
		s.Await(pod, "{.status.phase} "+condition("Ready", "status"), "Running False")
		s.Delete(pod)
	}
}

func (s imageScene) events(pod string) (text string) {
	for _, event := range must(s.Core.CoreV1().Events(s.namespace).List(s.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + pod})).Items {
		text += event.Reason + ": " + event.Message + "\n"
	}
	return text
}

func failedProbesRestart(s imageScene) {
	for name, field := range map[string]string{"Liveness": "livenessProbe", "Startup": "startupProbe"} {
		pod := s.pod(strings.ToLower(name), `containers: [{name: main, image: %q, args: [hold], %s: {tcpSocket: {port: 80}, periodSeconds: 1, failureThreshold: 1}}]`, tool, field)
		s.Await(pod, "{.status.containerStatuses[?(@.restartCount>0)].name}", "main")
		s.wantEvent(pod.GetName(), "Unhealthy", name+" probe failed")
		s.Delete(pod)
	}
	// This program ignores the first signal.
	stubborn := s.pod("stubborn", `terminationGracePeriodSeconds: 1, containers: [{name: main, image: %q, args: [hold, hold]}]`, tool)
	s.awaitLog("stubborn", corev1.PodLogOptions{}, "holding")
	log := s.follow("stubborn", "main")
	s.Delete(stubborn)
	if got := log(); strings.Contains(got, "done") {
		s.t.Errorf("it was not killed: %q", got)
	}
}

const endOfMain = "{.status.phase} {.status.containerStatuses[0].state.terminated.exitCode} {.status.containerStatuses[0].state.terminated.reason}" +
	": {.status.containerStatuses[0].state.terminated.message}"

func failuresAreReported(s imageScene) {
	s.Await(s.begin("exits", "write /dev/termination-log sorry\nexit 3", "", ""), endOfMain, "Failed 3 Error: sorry")
	s.Await(s.begin("no-program", "echo", "command: [sh]", ""), endOfMain, `Failed 128 StartError: exec: "sh": executable file not found in $PATH`)
	s.Await(s.begin("root", "echo", "securityContext: {runAsNonRoot: true}", ""), waitingReason, "Pending CreateContainerConfigError")
	missing := s.begin("missing", "echo", "image: example.com/absent", "")
	s.Await(missing, waitingReason, "Pending ImagePullBackOff")
	s.wantEvent("missing", "Failed", `Failed to pull image "example.com/absent"`)
	s.Delete(missing)
	job := s.add(`{apiVersion: batch/v1, kind: Job, metadata: {namespace: $NS, name: hook}, spec: {backoffLimit: 1,
		template: {spec: {restartPolicy: OnFailure, containers: [{name: main, image: %q, args: [exit 1]}]}}}}`, tool)
	s.Await(job, condition("Failed", "reason"), "BackoffLimitExceeded")
}

func podsAreTreatedAsOnANode(s imageScene) {
	s.add(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: mixed}, data: {TEXT: plain}, binaryData: {BLOB: YQBi}}`)
	s.play("a", `
		env TEXT = plain
		env BLOB =
		terminal = 0
		read /dev/shm/note = shared
		read /etc/hosts = ... a`,
		`envFrom: [{configMapRef: {name: mixed}}], volumeMounts: [{name: hosts, mountPath: /etc/hosts}, {name: trust, mountPath: /trust}]`,
		fmt.Sprintf(`initContainers: [{name: first, image: %q, args: [write /dev/shm/note shared]}], volumes: [
			{name: hosts, hostPath: {path: /etc/hosts}}, {name: trust, projected: {sources: [{clusterTrustBundle: {name: roots, path: ca.pem}}]}}]`, tool))
	if warnings := fmt.Sprint(s.report().Warnings); !strings.Contains(warnings, "volume trust lacks the certificates") {
		s.t.Errorf("the warnings are %s", warnings)
	}
	s.Await(s.begin("logs", "echo last words\nexit 3", "terminationMessagePolicy: FallbackToLogsOnError", ""),
		endOfMain, "Failed 3 Error: echo last words = ok\n")
	s.Await(s.begin("late", "hold", "", "activeDeadlineSeconds: 1"), "{.status.phase} {.status.reason}", "Failed DeadlineExceeded")

	gated := s.begin("gated", "hold", "", "readinessGates: [{conditionType: example.com/synced}]")
	s.Await(gated, condition("Ready", "status"), "True")
	const closeGate = `{"status": {"conditions": [{"type": "example.com/synced", "status": "False"}]}}`
	must(s.Core.CoreV1().Pods(s.namespace).Patch(s.t.Context(), "gated", types.StrategicMergePatchType, []byte(closeGate), metav1.PatchOptions{}, "status"))
	s.Await(gated, condition("Ready", "reason"), "ReadinessGatesNotReady")
}

func boundsAreKept(s imageScene) {
	s.Await(s.begin("memory", "allocate 150\nhold", "resources: {limits: {memory: 100Mi}}", ""), endOfMain, "Failed 137 OOMKilled: ")
	s.Await(s.begin("threads", "threads 2200\nhold", "", ""), endOfMain, "Failed 137 Error: killed for having over 2048 processes and threads")
}

func imageServesWebhooks(s imageScene) {
	f := fixture.New("webhook.example.com", s.namespace)
	bundle := string(fixture.YAML(f.Operator(fixture.Options{Version: 2, Webhooks: true, Image: tool})...))
	command := "command: [" + strings.Join(operator.Command("tool", 2), ", ") + "]\n        image: "
	s.Apply(fixture.Objects(strings.Replace(bundle, "image: ", command, 1))...)
	widgets := dynamic.NewForConfigOrDie(s.sandbox.Config()).Resource(f.Widgets(fixture.V1alpha1)).Namespace(s.namespace)
	var widget *unstructured.Unstructured
	sandboxtest.Eventually(s.t, func() (err error) {
		widget, err = widgets.Create(s.t.Context(), f.Widget("a", fixture.V1alpha1, 3), metav1.CreateOptions{})
		return err
	})
	if widget.GetAnnotations()[f.Mark()] != "true" {
		s.t.Errorf("the mutating webhook was not called: %v", widget)
	}
	s.Await(f.Widget("a", fixture.V1, 3), "{.spec.dimensions.size} {.metadata.finalizers[0]}", "3 "+f.Finalizer())
}

func imageServesAnAPI(s imageScene) {
	s.service("a", 8443)
	s.pod("a", `containers: [{name: main, image: %q, args: ["api :8443 parcels", hold]}]`, tool)
	s.add(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$NS.example.com}, spec: {group: $NS.example.com, version: v1,
		groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: $NS, name: a}}}`)
	s.awaitText(`"parcels"`, func() string {
		answer, _ := s.Core.Discovery().RESTClient().Get().AbsPath("/apis/aggregated.example.com/v1").DoRaw(s.t.Context())
		return string(answer)
	})
	if report := s.report(); len(report.APIServices)+len(report.Webhooks)+len(report.Conversions) > 0 {
		s.t.Errorf("simulated: %+v", report)
	}
}
