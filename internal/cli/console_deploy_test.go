package cli_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/sandbox"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

// beforeTheConsole is what docs/guides/console.md has the user create, what OpenShift provides, and a visitor.
const beforeTheConsole = `
{apiVersion: v1, kind: Secret, metadata: {name: console-proxy, namespace: dunnage-console}, stringData: {CLIENT_ID: console}}
---
{apiVersion: v1, kind: Secret, metadata: {name: console-tls, namespace: dunnage-console}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: routes.route.openshift.io},
 spec: {group: route.openshift.io, scope: Namespaced, names: {kind: Route, plural: routes},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: visitor, namespace: default}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: visitor},
 roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: ServiceAccount, name: visitor, namespace: default}]}
`

// The console's container runs the real program, in the Pod's own network. The proxies are simulated.
func TestTheConsolesManifestsInstall(t *testing.T) {
	t.Parallel()
	sandboxtest.NeedsNamespaces(t)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	program, err := exec.LookPath("dunnage")
	check(err)
	box := sandboxtest.Start(t, sandbox.Options{Run: []sandbox.Run{{Image: "example.com/dunnage", Command: []string{program}}}})
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	check(box.WriteKubeconfig(kubeconfig))
	client := sandboxtest.NewClient(t, box.Config())
	namespace, err := os.ReadFile("../../deploy/console/base/namespace.yaml")
	check(err)
	client.Apply(fixture.Objects(string(namespace) + "---" + beforeTheConsole)...)
	core := client.Core.CoreV1()
	token, err := core.ServiceAccounts("default").CreateToken(t.Context(), "visitor", &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	check(err)

	// The namespace enforces the restricted Pod Security Standard, so a Pod that is not hardened would never start.
	for _, folder := range []string{"../../deploy/console", "../../deploy/console/openshift"} {
		apply := exec.CommandContext(t.Context(), program, "apply", "console", folder, "-n", "dunnage-console", "--yes", "--kubeconfig", kubeconfig)
		if output, err := apply.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", folder, err, output)
		}
		sandboxtest.Eventually(t, func() error {
			pods, err := core.Pods("dunnage-console").List(t.Context(), metav1.ListOptions{})
			if err != nil || len(pods.Items) != 1 {
				return fmt.Errorf("%s: the Pods are %v: %w", folder, pods, err)
			}
			page, err := core.RESTClient().Get().Namespace("dunnage-console").Resource("pods").Name(pods.Items[0].Name+":8484").
				SubResource("proxy").Suffix("api/v1/releases").SetHeader("X-Forwarded-Access-Token", token.Status.Token).DoRaw(t.Context())
			if err != nil || !strings.Contains(string(page), `"release":{"namespace":"dunnage-console","name":"console"}`) {
				return fmt.Errorf("%s: the visitor sees %s: %w", folder, page, err)
			}
			return nil
		})
	}
}
