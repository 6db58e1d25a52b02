//go:build !nosandbox

package sandbox_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/image/imagetest"
	"dunnage.dev/dunnage/internal/sandbox/runtime"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// inheritFolder leaves a folder open for child processes, as a shell's "exec 9<" does.
func inheritFolder(t *testing.T, path string) {
	fd := must(syscall.Open(path, syscall.O_RDONLY, 0))
	high := must(unix.FcntlInt(uintptr(fd), unix.F_DUPFD, 100))
	t.Cleanup(func() { _, _ = syscall.Close(fd), syscall.Close(high) })
}

// confined is a script that holds for whatever is confined. It dials only the test's own listener.
// devices is what /dev has beside the usual.
func (s imageScene) confined(devices string) string {
	return fmt.Sprintf(`
		read %[1]s/secret = ...no such file or directory
		env USERS_VARIABLE =
		dial 127.0.0.1:%[2]d = ...connection refused
		dial 198.18.0.1:%[2]d = ...connection refused
		routes = [0000600A/0000FFFF 000012C6/0000FEFF 010012C6/FFFFFFFF]
		open-files = [/dev/null]
		list /proc/1/root = ...permission denied
		read /proc/1/environ = ...permission denied
		read /proc/cmdline =
		read-only /proc/sys = true
		read-only /dev/null = true
		list /dev = [fd full null ptmx pts random shm stderr stdin stdout %[3]surandom zero]
		status NoNewPrivs = 1
		unshare = operation not permitted
		keyring = operation not permitted`, s.private, bystander(s.t), devices)
}

func imageIsConfined(s imageScene) {
	script := s.confined("termination-log ") + `
		list /host = []
		write /host/secret changed = ok
		id = 0 0
		status CapEff = 00000000000000fb`
	s.play("a", script,
		`securityContext: {privileged: true, runAsUser: 0, capabilities: {add: [ALL]}}, volumeMounts: [{name: host, mountPath: /host}, {name: dev, mountPath: /dev}]`,
		fmt.Sprintf(`hostNetwork: true, hostPID: true, hostIPC: true, volumes: [{name: host, hostPath: {path: %q}}, {name: dev, hostPath: {path: /dev}}]`, s.private))
	s.play("b", `status CapEff = 0000000000000000`, "", "")
	// A container can start the init's program, which is the user's copy of Dunnage.
	s.play("c", `read-only /proc/self/exe = true`, "command: [/proc/self/exe, toolbox]", "")
	s.wantPrivateUnchanged()
}

func programIsConfined(s imageScene) {
	s.add(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: $NS, name: settings}, data: {colour: blue}}`)
	s.play("a", s.confined("")+`
		read-only /proc/self/exe = true
		read-only /usr/bin = true
		read /usr/share/dunnage-test/colour = blue
		write /tmp/note yes = ok
		whoami = system:serviceaccount:program:default`,
		"image: "+local+", volumeMounts: [{name: settings, mountPath: /usr/share/dunnage-test}]", "volumes: [{name: settings, configMap: {name: settings}}]")
}

func linksLeadNowhere(s imageScene) {
	const volumes = `volumes: [{name: shared, emptyDir: {}}]`
	s.play("a", `
		write /trap/made/file yes = ok
		list /trap/made = [file]
		read /trap/secret = ...no such file or directory
		read /etc/resolv.conf = ...options ndots:5`, `volumeMounts: [{name: shared, mountPath: /trap/made}]`, volumes)
	planted := s.begin("b", "list /out", `volumeMounts: [{name: shared, mountPath: /out, subPath: way}]`,
		fmt.Sprintf(`%s, initContainers: [{name: plant, image: %q, args: ["link /shared/way %s"], volumeMounts: [{name: shared, mountPath: /shared}]}]`, volumes, tool, s.private))
	s.Await(planted, endOfMain, "Failed 128 StartError: mount /out: subPath way leads out of its volume")
	s.wantPrivateUnchanged()
}

func (s imageScene) wantPrivateUnchanged() {
	s.t.Helper()
	var contents []string
	for _, entry := range must(os.ReadDir(s.private)) {
		data, _ := os.ReadFile(filepath.Join(s.private, entry.Name()))
		contents = append(contents, entry.Name()+" "+string(data))
	}
	if got := strings.Join(contents, ", "); got != "linked leaked, secret leaked" {
		s.t.Errorf("the user's folder has: %s", got)
	}
}

// rerun runs one test in a new process of a copy of this binary, which any user may start.
func rerun(t *testing.T, test string, attributes *syscall.SysProcAttr, env ...string) {
	t.Helper()
	dir := must(os.MkdirTemp("", "dunnage-test-"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	program := filepath.Join(dir, "test")
	// Another process writes the copy. A file that this one has open for writing, while it forks, could not be started.
	if err := errors.Join(os.Chmod(dir, 0o777), exec.Command("cp", must(os.Executable()), program).Run(), os.Chmod(program, 0o755)); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(program, "-test.v", "-test.run=^"+test+"$")
	cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, append(env, "PATH="+os.Getenv("PATH"), "HOME="+dir, "TMPDIR="+dir), attributes
	switch output, err := cmd.CombinedOutput(); {
	case err != nil:
		t.Errorf("%v:\n%s", err, output)
	case strings.Contains(string(output), "--- SKIP: "+test):
		t.Skipf("%s", output)
	}
}

func TestImagesAsAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("TestImages already runs as a user who is not root")
	}
	t.Parallel()
	const nobody = 65534
	rerun(t, "TestImages", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}},
		"DUNNAGE_TEST_NAMESPACES="+os.Getenv("DUNNAGE_TEST_NAMESPACES"))
}

func TestWithoutUserNamespaces(t *testing.T) {
	const inside = "DUNNAGE_TEST_IN_USER_NAMESPACE"
	if os.Getenv(inside) == "" {
		t.Parallel()
		sandboxtest.NeedsNamespaces(t)
		rerun(t, t.Name(), &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
		}, inside+"=1")
		return
	}
	// Each user namespace has this limit for itself.
	if mapping := strings.Fields(string(must(os.ReadFile("/proc/self/uid_map")))); mapping[2] != "1" {
		t.Fatalf("this is not the test's own user namespace: %v", mapping)
	}
	if err := os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0); err != nil {
		t.Fatal(err)
	}
	for advice, options := range map[string]sandbox.Options{
		"leave out --pull":  {Pull: sandbox.Pull{Installed: true}, Images: imagetest.NewRegistry(t).Store(t)},
		"pass --unconfined": {Run: shell(), Confinement: sandbox.Confined},
	} {
		_, err := sandbox.Start(t.Context(), options)
		if !errors.Is(err, runtime.ErrUnavailable) || !strings.Contains(err.Error(), advice) || !strings.Contains(err.Error(), "sysctl") {
			t.Errorf("want %q in the refusal: %v", advice, err)
		}
	}
	s := sceneIn(t, sandboxtest.Start(t, sandbox.Options{Run: shell()}), "default")
	s.pod("a", `containers: [{name: main, image: shell, args: ['echo "$0"; exec sleep 600', "--listen=:9443"]}]`)
	s.awaitLog("a", corev1.PodLogOptions{}, "--listen=127.0.0.1:")
}
