//go:build !nosandbox

package sandbox_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// family is a parent process, its sandbox, and all that runs in it.
type family struct {
	parent      *exec.Cmd
	input       io.Closer
	tmp         string
	plane       int
	descendants []int
}

// Each case also emulates another version, as a start takes seconds.
func TestEndLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name, version string
		unconfined    bool
		end           func(*family) error
	}{
		{"stopped", "1.34", true, func(f *family) error { return f.input.Close() }},
		{"parent killed", "1.35", false, func(f *family) error { return f.parent.Process.Kill() }},
		{"plane killed", "1.36", false, func(f *family) error { return syscall.Kill(f.plane, syscall.SIGKILL) }},
		{"plane killed, unconfined", "1.36", true, func(f *family) error { return syscall.Kill(f.plane, syscall.SIGKILL) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := startFamily(t, test.version, test.unconfined)
			if got := listeners(t, f.plane); len(got) != 1 || !strings.HasPrefix(got[0], "0100007F:") {
				t.Errorf("want only the API server, on 127.0.0.1; it listens on %v", got)
			}
			sockets, _ := filepath.Glob(filepath.Join(f.tmp, "*", "localhost:2379"))
			if len(sockets) != 1 {
				t.Fatalf("etcd's sockets: %v", sockets)
			}
			if dir, err := os.Stat(filepath.Dir(sockets[0])); err != nil || dir.Mode().Perm() != 0o700 {
				t.Errorf("etcd's directory: %v, %v", dir, err)
			}
			if err := test.end(f); err != nil {
				t.Fatal(err)
			}
			sandboxtest.Eventually(t, f.remains)
		})
	}
}

func startFamily(t *testing.T, version string, unconfined bool) *family {
	t.Helper()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	f := &family{parent: exec.Command(must(os.Executable()), "parent", version, kubeconfig, fmt.Sprint(unconfined)), tmp: t.TempDir()}
	f.parent.Env, f.parent.Stderr = append(os.Environ(), "TMPDIR="+f.tmp), os.Stderr
	f.input = must(f.parent.StdinPipe())
	output := must(f.parent.StdoutPipe())
	if err := f.parent.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = f.input.Close(), f.parent.Wait() })
	if _, err := fmt.Fscanf(output, "ready\n"); err != nil {
		t.Fatal(err)
	}
	if mode := must(os.Stat(kubeconfig)).Mode(); mode != 0o600 {
		t.Errorf("the kubeconfig has mode %s", mode)
	}

	s := &scene{Client: sandboxtest.NewClient(t, must(clientcmd.BuildConfigFromFlags("", kubeconfig))), t: t, namespace: "default"}
	if got := must(s.Core.Discovery().ServerVersion()); got.GitVersion != "v"+version+".0" || got.Major+"."+got.Minor != version {
		t.Errorf("version: %#v", got)
	}
	// Unlike the number, this shows that the API itself is the older one.
	_, err := s.Core.Discovery().ServerResourcesForGroupVersion("storagemigration.k8s.io/v1")
	if !apierrors.IsNotFound(err) {
		t.Errorf("an API of 1.37: %v", err)
	}
	s.Await(s.workload("Deployment", "a", "a", ""), "{.status.availableReplicas}", "1")
	s.pod("program", `containers: [{name: main, image: shell, args: ['trap "" TERM; sleep 600 & echo started; wait']}]`)
	s.awaitLog("program", corev1.PodLogOptions{}, "started\n")
	f.descendants = descendants(f.parent.Process.Pid)
	if len(f.descendants) < 3 {
		t.Fatalf("want the plane, the program and its child; found %v", f.descendants)
	}
	f.plane = f.descendants[0]
	return f
}

// descendants lists each process before its own children.
func descendants(parent int) (pids []int) {
	for _, file := range must(filepath.Glob("/proc/[0-9]*/status")) {
		status, _ := os.ReadFile(file) // It may have ended.
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
			pid := must(strconv.Atoi(filepath.Base(filepath.Dir(file))))
			pids = append(append(pids, pid), descendants(pid)...)
		}
	}
	return pids
}

func (f *family) remains() error {
	for _, pid := range append(f.descendants, f.parent.Process.Pid) {
		if stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); err == nil && !strings.Contains(string(stat), ") Z ") {
			return fmt.Errorf("still running: %s", stat)
		}
	}
	if left := must(os.ReadDir(f.tmp)); len(left) > 0 {
		return fmt.Errorf("left behind: %v", left)
	}
	return nil
}

// listeners returns the TCP addresses on which a process listens, as the kernel prints them.
func listeners(t *testing.T, pid int) (addresses []string) {
	t.Helper()
	open := map[string]bool{}
	for _, descriptor := range must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))) {
		target, _ := os.Readlink(descriptor) // It may have closed meanwhile.
		open[target] = true
	}
	for _, table := range must(filepath.Glob("/proc/net/tcp*")) {
		for line := range strings.Lines(string(must(os.ReadFile(table)))) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			if fields := strings.Fields(line); fields[state] == listening && open["socket:["+fields[inode]+"]"] {
				addresses = append(addresses, fields[local])
			}
		}
	}
	return addresses
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
