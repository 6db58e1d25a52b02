//go:build !nosandbox

package sandbox_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/pull"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// noImages notes the names that it is asked for.
type noImages struct{ asked sync.Map }

func (n *noImages) Pull(_ context.Context, name string, _ []pull.Secret) (pull.Image, error) {
	n.asked.Store(name, true)
	return pull.Image{}, errors.New("there is no such image")
}

func TestAnOperatorCannotPickWhatIsPulled(t *testing.T) {
	t.Parallel()
	sandboxtest.NeedsNamespaces(t)
	if filepath.IsAbs(os.Getenv("DUNNAGE_TEST_KUBERNETES")) {
		t.Skip("only the linked API server tells who wrote an image")
	}
	ctx, images := t.Context(), &noImages{}
	s := sceneIn(t, sandboxtest.Start(t, sandbox.Options{Pull: sandbox.Pull{Installed: true}, Images: images}), "shop")
	s.addNamespace()
	s.add(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: operator},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: $NS, name: default}]}`)
	patch := func(client kubernetes.Interface, manager, spec string) error {
		_, err := client.AppsV1().Deployments("shop").Patch(ctx, "operator", types.StrategicMergePatchType,
			[]byte(`{"spec":`+spec+`}`), metav1.PatchOptions{FieldManager: manager})
		return err
	}
	addContainer := func(name string) string {
		return `{"template":{"spec":{"containers":[{"name":"` + name + `","image":"example.com/` + name + `"}]}}}`
	}
	s.workload("Deployment", "operator", "example.com/first", "replicas: 0")
	config := rest.AnonymousClientConfig(s.sandbox.Config())
	config.BearerToken = must(s.Core.CoreV1().ServiceAccounts("shop").CreateToken(ctx, "default", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})).Status.Token
	operator := kubernetes.NewForConfigOrDie(config)

	// The operator adds a container to its own Deployment, which the installer then writes too.
	sandboxtest.Eventually(t, func() error { return patch(operator, "operator", addContainer("added")) })
	if err := errors.Join(patch(s.Core, "dunnage", addContainer("second")), patch(s.Core, "dunnage", `{"replicas":1}`)); err != nil {
		t.Fatal(err)
	}
	// It also runs kubectl, which has an installer's field manager.
	must(operator.CoreV1().Pods("shop").Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "helper"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.com/helper"}}},
	}, metav1.CreateOptions{FieldManager: "kubectl-run"}))

	sandboxtest.Eventually(t, func() error {
		for _, name := range []string{"example.com/first", "example.com/second"} {
			if _, asked := images.asked.Load(name); !asked {
				return errors.New(name + " has not been pulled")
			}
		}
		if !slices.Equal(s.report().Images, []string{"example.com/added", "example.com/helper"}) {
			return errors.New("the operator's images are not simulated")
		}
		return nil
	})
}
