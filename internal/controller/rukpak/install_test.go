package rukpak_test

import (
	"encoding/json"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
)

const deploy = "../../../deploy"

// TestDunnageInstallsItself follows docs/guides/controller.md and docs/guides/controller.md in one cluster.
func TestDunnageInstallsItself(t *testing.T) {
	s := newScene(t)
	s.dunnage("apply", "dunnage", deploy, "-n", system, "--yes")
	t.Run("the Pod meets the restricted standard", func(t *testing.T) { podIsRestricted(s.in(t)) })
	t.Run("a Release is served without rukpak's kind", func(t *testing.T) { servesARelease(s.in(t)) })

	s.dunnage("delete", "dunnage", "-n", system, "--crds", "--yes")
	s.AwaitGone(crdRef("releases.dunnage.dev"))
	s.AwaitGone(sandboxtest.Ref("v1", "Namespace", "", system))

	// The kind alone gives no right, and the controller waits for that too.
	s.dunnage("apply", "dunnage", deploy, deploy+"/rukpak/core.rukpak.io_bundledeployments.yaml", "-n", system, "--yes")
	early := s.deploy("early", plain, s.image("early:1", "-- manifests/a.yaml --\n"+configMap("early", "a")))
	s.dunnage("apply", "dunnage", deploy, deploy+"/rukpak", "-n", system, "--yes")
	s.reaches(early, succeeded)
	s.Delete(early)

	t.Run("BundleDeployments", func(t *testing.T) {
		for name, test := range map[string]func(scene){
			"OLM installs and upgrades":               olmUpgrades,
			"a broken image goes back":                brokenImageGoesBack,
			"a chart's crds upgrade":                  chartCRDsUpgrade,
			"the registry class":                      registryClass,
			"every source":                            everySource,
			"what cannot be loaded says why":          failuresSayWhy,
			"what rukpak installed is taken over":     takesOverFromRukpak,
			"another class is left alone":             otherClassIsLeftAlone,
			"an orphaning deletion loses nothing":     orphaningDeletion,
			"a suspended one is the command line's":   suspension,
			"a name that is too long can be deleted":  longName,
			"a foreground deletion loses no instance": foregroundDeletion,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(s.in(t))
			})
		}
	})
	pods, err := s.Core.CoreV1().Pods(system).List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=dunnage"})
	must(t, err)
	if len(pods.Items) != 1 || pods.Items[0].Status.ContainerStatuses[0].RestartCount != 0 {
		t.Errorf("the controller has not stayed up: %v", pods.Items)
	}
}

func podIsRestricted(s scene) {
	s.apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: restricted, labels: {pod-security.kubernetes.io/enforce: restricted}}\n---\n" +
		"apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: dunnage, namespace: restricted}")
	deployment, err := s.Core.AppsV1().Deployments(system).Get(s.t.Context(), "dunnage", metav1.GetOptions{})
	must(s.t, err)
	pod := deployment.Spec.Template.Spec
	if c := pod.Containers[0]; !*c.SecurityContext.ReadOnlyRootFilesystem || c.Resources.Limits.Memory().IsZero() {
		s.t.Errorf("the container is not confined: %v", c)
	}
	pod.SchedulingGates = append(pod.SchedulingGates, corev1.PodSchedulingGate{Name: "example.com/never"})
	spec, err := json.Marshal(pod)
	must(s.t, err)
	s.Apply(fixture.Objects(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: copy, namespace: restricted}, spec: %s}", spec))...)
}

func servesARelease(s scene) {
	s.apply(`apiVersion: v1
kind: ConfigMap
metadata: {name: shop-source, namespace: default}
data: {a.yaml: "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: default, namespace: default}]
---
apiVersion: dunnage.dev/v1
kind: Release
metadata: {name: shop, namespace: default}
spec: {serviceAccountName: default, sources: [{configMap: {name: shop-source}}]}`)
	release := sandboxtest.Ref("dunnage.dev/v1", "Release", "default", "shop")
	s.Await(release, `{.status.conditions[?(@.type=="Ready")].status}`, "True")
	s.has(sandboxtest.Ref("v1", "ConfigMap", "default", "shop"), "shop", "metadata", "name")
	s.Delete(release)
}
