//go:build !nosandbox && unix

package sandbox_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// parent holds a sandbox until its input closes or the sandbox ends, and
// exits, if this process was started as: parent VERSION KUBECONFIG UNCONFINED.
func parent() {
	if len(os.Args) != 5 || os.Args[1] != "parent" {
		return
	}
	options := sandbox.Options{Run: shell(), KubeVersion: os.Args[2]}
	if os.Args[4] == "true" {
		options.Confinement = sandbox.Unconfined
	}
	s, err := sandbox.Start(context.Background(), options)
	if err == nil {
		err = s.WriteKubeconfig(os.Args[3])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println("ready")
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		s.Stop()
	}()
	<-s.Done()
	os.Exit(0)
}

func TestNewestVersionIsTheDefault(t *testing.T) {
	t.Parallel()
	version, err := newScene(t).Core.Discovery().ServerVersion()
	if err != nil || !strings.HasPrefix(version.GitVersion, "v1.37.") || version.Minor != "37" {
		t.Errorf("version: %#v, %v", version, err)
	}
}

func TestStockObjectsExist(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	const rbac = "rbac.authorization.k8s.io/v1"
	for _, object := range []*unstructured.Unstructured{
		sandboxtest.Ref(rbac, "ClusterRole", "", "system:auth-delegator"),
		sandboxtest.Ref(rbac, "ClusterRole", "", "system:controller:deployment-controller"),
		sandboxtest.Ref(rbac, "ClusterRoleBinding", "", "system:discovery"),
		sandboxtest.Ref(rbac, "Role", "kube-system", "extension-apiserver-authentication-reader"),
		sandboxtest.Ref(rbac, "RoleBinding", "kube-public", "system:controller:bootstrap-signer"),
		sandboxtest.Ref("scheduling.k8s.io/v1", "PriorityClass", "", "system-cluster-critical"),
	} {
		if _, err := s.Get(object); err != nil {
			t.Error(err)
		}
	}
}

func TestAnonymousRequestIsRefused(t *testing.T) {
	t.Parallel()
	config := sandboxtest.Config(t)
	config.BearerToken = ""
	err := sandboxtest.NewClient(t, config).Core.CoreV1().RESTClient().Get().Resource("secrets").Do(t.Context()).Error()
	if !apierrors.IsForbidden(err) {
		t.Errorf("got %v", err)
	}
}

func TestFailedStartLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	for want, options := range map[string]sandbox.Options{
		"choose one of 1.34, 1.35, 1.36, 1.37": {KubeVersion: "1.20"},
		`image "a" has no command`:             {Run: []sandbox.Run{{Image: "a"}}},
		`image "shell" has two commands`:       {Run: append(shell(), shell()...)},
		`command for image "a"`:                {Run: []sandbox.Run{{Image: "a", Command: []string{"./no-such-program"}}}},
	} {
		if _, err := sandbox.Start(t.Context(), options); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := sandbox.Start(ctx, sandbox.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled start: %v", err)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestParseRun(t *testing.T) {
	got, err := sandbox.ParseRun(`example.com/a:1=./manager --name="a b" $HOME`)
	if want := (sandbox.Run{Image: "example.com/a:1", Command: []string{"./manager", "--name=a b", "$HOME"}}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, text := range []string{"", "image", "image=", "=command", "./manager --flag=1", `image="open`} {
		if got, err := sandbox.ParseRun(text); err == nil {
			t.Errorf("%q gave %q", text, got)
		}
	}
}
