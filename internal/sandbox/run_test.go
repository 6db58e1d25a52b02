//go:build !nosandbox && unix

package sandbox_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"

	"dunnage.dev/dunnage/internal/sandbox"
	sandboxinfo "dunnage.dev/dunnage/internal/sandbox/info"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/sandbox/wire"
)

// shell runs a container's first argument as a script.
func shell() []sandbox.Run {
	return []sandbox.Run{{Image: "shell", Command: []string{"sh", "-c"}}}
}

func TestRun(t *testing.T) {
	t.Parallel()
	t.Run("unconfined", func(t *testing.T) {
		testRun(t, sandbox.Unconfined, map[string]func(*scene){
			"ports": runMovesItsPorts, "busy": runAvoidsABusyPort, "turns": runTakesTurnsAtAFixedPort,
		})
	})
	t.Run("own network", func(t *testing.T) {
		sandboxtest.NeedsNamespaces(t)
		testRun(t, sandbox.OwnNetwork, map[string]func(*scene){"paths": runHasItsPathsAndTheUsersFiles})
	})
}

// testRun tries what holds with and without namespaces, and some cases more.
func testRun(t *testing.T, confinement wire.Confinement, cases map[string]func(*scene)) {
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = output.Close() })
	box := sandboxtest.Start(t, sandbox.Options{Run: shell(), Confinement: confinement, Rehearsal: true, Output: output})
	maps.Copy(cases, map[string]func(*scene){
		"inputs": runGetsItsInputs, "identity": runHasItsAccount, "waits": runWaitsForItsSources, "exit": runReportsItsExit,
		"nested": runFindsNestedMounts,
	})
	for name, try := range cases {
		t.Run(name, func(t *testing.T) {
			s := sceneIn(t, box, name)
			s.addNamespace()
			try(s)
		})
	}
	t.Run("output", func(t *testing.T) {
		s := sceneIn(t, box, "default")
		s.pod("a", `containers: [{name: main, image: shell, args: ["echo hello; exec sleep 600"]}]`)
		s.awaitText("default/a: hello\n", func() string {
			data, _ := os.ReadFile(output.Name())
			return string(data)
		})
		if images := s.report().Images; len(images) > 0 {
			t.Errorf("simulated %v", images)
		}
	})
}

func runGetsItsInputs(s *scene) {
	const settings = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: settings}, data: {COLOUR: %s}}`
	s.add(settings, "blue")
	s.add(`{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: keys}, stringData: {key: open}}`)
	script := `echo "$0 $COLOUR $KEY $WHERE $(cat "$1") $(cat "$FILE")"; until grep -q red "$1"; do sleep 0.1; done; echo changed; exec sleep 600`
	s.pod("a", `containers: [{name: main, image: "shell:1", command: [/entry, %q], args: ["$(WHERE)", /etc/settings/COLOUR],
		envFrom: [{configMapRef: {name: settings}}],
		env: [{name: KEY, valueFrom: {secretKeyRef: {name: keys, key: key}}}, {name: WHERE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}, {name: FILE, value: /one.txt}],
		volumeMounts: [{name: settings, mountPath: /etc/settings}, {name: keys, mountPath: /one.txt, subPath: key}]}],
		volumes: [{name: settings, configMap: {name: settings}}, {name: keys, secret: {secretName: keys}}]`, script)
	s.awaitLog("a", corev1.PodLogOptions{}, "inputs blue open inputs blue open\n")
	s.add(settings, "red")
	if got := s.awaitLog("a", corev1.PodLogOptions{TailLines: ptr.To[int64](1)}, "changed"); got != "changed\n" {
		s.t.Errorf("last line: %q", got)
	}
}

func runFindsNestedMounts(s *scene) {
	s.add(`{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: keys}, stringData: {key: open}}`)
	s.pod("a", `initContainers: [{name: first, image: shell, args: ['echo shared > "$DUNNAGE_POD_ROOT/out/note"'], volumeMounts: [{name: tmp, mountPath: /out}]}],
		containers: [{name: main, image: shell, args: ['echo $(cat "$TMPDIR/server/certs/key" "$TMPDIR/note"); exec sleep 600'],
			volumeMounts: [{name: keys, mountPath: /tmp/server/certs}, {name: tmp, mountPath: /tmp}]}],
		volumes: [{name: tmp, emptyDir: {}}, {name: keys, secret: {secretName: keys}}]`)
	s.awaitLog("a", corev1.PodLogOptions{}, "openshared\n")
}

func runHasItsPathsAndTheUsersFiles(s *scene) {
	const mounted = "/etc/dunnage-test-settings"
	file := filepath.Join(s.t.TempDir(), "written")
	s.add(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: settings}, data: {colour: blue}}`)
	script := `echo "$(cat ` + mounted + `/colour) $(cat /var/run/secrets/kubernetes.io/serviceaccount/namespace) $KUBERNETES_SERVICE_HOST $0 $HOME $(pwd -P)" > ` + file + `; echo end`
	s.pod("a", `restartPolicy: Never, containers: [{name: main, image: shell, args: [%q, "--listen=:9443"], ports: [{containerPort: 9443}],
		volumeMounts: [{name: settings, mountPath: %s}, {name: empty, mountPath: /tmp}]}],
		volumes: [{name: settings, configMap: {name: settings}}, {name: empty, emptyDir: {}}]`, script, mounted)
	s.awaitLog("a", corev1.PodLogOptions{}, "end\n")
	here, _ := filepath.Abs(".")
	here, _ = filepath.EvalSymlinks(here)
	want := fmt.Sprintf("blue paths 10.96.0.1 --listen=:9443 %s %s\n", os.Getenv("HOME"), here)
	if got, err := os.ReadFile(file); string(got) != want {
		s.t.Errorf("got %q, %v; want %q", got, err, want)
	}
	if _, err := os.Lstat(mounted); err == nil {
		s.t.Errorf("the mount point %s was made on this machine", mounted)
	}
}

func runHasItsAccount(s *scene) {
	s.add(`{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: $NS, name: robot}}`)
	s.pod("a", `serviceAccountName: robot, containers: [{name: main, image: shell, args: ['echo "$KUBECONFIG"; exec sleep 600']}]`)
	config, err := clientcmd.BuildConfigFromFlags("", strings.TrimSpace(s.awaitLog("a", corev1.PodLogOptions{}, "kubeconfig\n")))
	if err != nil {
		s.t.Fatal(err)
	}
	ctx, robot := s.t.Context(), kubernetes.NewForConfigOrDie(config)
	review, err := robot.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil || review.Status.UserInfo.Username != "system:serviceaccount:identity:robot" {
		s.t.Errorf("identity: %v, %v", review, err)
	}
	if _, err := robot.CoreV1().Secrets(s.namespace).List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		s.t.Errorf("a list without the right: %v", err)
	}
	// Even so, it can tell that it is in a sandbox.
	published, err := robot.CoreV1().ConfigMaps(sandboxinfo.Namespace).Get(ctx, sandboxinfo.Name, metav1.GetOptions{})
	if err != nil {
		s.t.Fatal(err)
	}
	if info := sandboxinfo.Parse(published.Data); !info.Rehearsal || !slices.Equal(info.Run, []string{"shell"}) {
		s.t.Errorf("info: %+v", info)
	}
}

func runWaitsForItsSources(s *scene) {
	pod := s.pod("a", `containers: [{name: main, image: shell, args: [exec sleep 600], envFrom: [{configMapRef: {name: later}}], volumeMounts: [{name: a, mountPath: /a}]}],
		volumes: [{name: a, secret: {secretName: late}}]`)
	s.Await(pod, waitingReason+": {.status.containerStatuses[*].state.waiting.message}", `Pending ContainerCreating: mount volume a: secrets "late" not found`)
	s.wantEvent("a", "FailedMount", `"late" not found`)
	s.add(`{apiVersion: v1, kind: Secret, metadata: {namespace: $NS, name: late}}`)
	s.Await(pod, waitingReason, "Pending CreateContainerConfigError")
	s.add(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: later}}`)
	s.Await(pod, condition("Ready", "status"), "True")
}

func runReportsItsExit(s *scene) {
	const spec = `restartPolicy: %s, containers: [{name: main, image: shell, args: ["echo last words; exit %d"]}]`
	const ended = "{.status.phase} {.status.containerStatuses[*].state.terminated.exitCode}"
	s.Await(s.pod("good", spec, "OnFailure", 0), ended, "Succeeded 0")
	s.Await(s.pod("bad", spec, "Never", 7), ended, "Failed 7")
	pod := s.pod("again", spec, "Always", 7)
	s.Await(pod, waitingReason, "Running CrashLoopBackOff")
	s.awaitLog("again", corev1.PodLogOptions{Previous: true}, "last words")
	s.Delete(pod)
}

func runMovesItsPorts(s *scene) {
	s.pod("a", `containers: [{name: main, image: shell, ports: [{containerPort: 9443}],
		args: ['echo "$@" end; exec sleep 600', sh, "--listen=:9443", --port, "9443", --size=9443, --leader-elect]}]`)
	var first, second int
	log := s.awaitLog("a", corev1.PodLogOptions{}, " end\n")
	if _, err := fmt.Sscanf(log, "--listen=127.0.0.1:%d --port %d --size=9443 --leader-elect=false end", &first, &second); err != nil || first != second || first == 9443 {
		s.t.Errorf("arguments: %q, %v", log, err)
	}
}

func runAvoidsABusyPort(s *scene) {
	port := bystander(s.t)
	s.service("a", port)
	s.pod("a", `containers: [{name: main, image: shell, args: [exec sleep 600], ports: [{containerPort: %d}]}]`, port)
	probed := s.pod("b", `containers: [{name: main, image: shell, args: [exec sleep 600], readinessProbe: {tcpSocket: {host: 127.0.0.1, port: %d}}}]`, port)
	s.webhook("Validating", `{service: {namespace: $NS, name: a}}`)
	s.awaitSecret("does not listen on port")
	s.awaitText(fmt.Sprintf("Pod $NS/b: port %d is not free", port), s.warnings)
	s.Await(probed, "{.status.phase} "+condition("Ready", "status"), "Running False")
}

func runTakesTurnsAtAFixedPort(s *scene) {
	const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: $NS, name: a}, spec: {selector: {matchLabels: {app: a}},
		template: {metadata: {labels: {app: a}}, spec: {containers: [{name: main, image: "shell:%d", args: [exec sleep 600], ports: [{containerPort: 11443}]}]}}}}`
	const status = "{.status.observedGeneration} {.status.replicas} {.status.updatedReplicas} {.status.readyReplicas}"
	s.Await(s.add(deployment, 1), status, "1 1 1 1")
	s.Await(s.add(deployment, 2), status, "2 1 1 1")
	s.awaitText("Deployment $NS/a: no argument or variable names port 11443", s.warnings)
}
