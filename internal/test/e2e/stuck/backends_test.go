package stuck_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
)

// webhook returns an entry of a webhook configuration that matches all writes of a resource in the scene's namespace.
func webhook(name, clientConfig, policy, resource string) string {
	return fmt.Sprintf(`{name: %s.example.com, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 2, clientConfig: %s,
  failurePolicy: %s, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
  rules: [{apiGroups: [""], apiVersions: [v1], resources: [%s], operations: ["*"]}]}`, name, clientConfig, policy, resource)
}

func (c *clinic) configuration(webhooks ...string) e2e.Object {
	return c.One(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
  webhooks: [%s]}`, strings.Join(webhooks, ", "))
}

func (c *clinic) awaitRefusal(object e2e.Object) {
	c.Helper()
	sandboxtest.Eventually(c.T, func() error {
		if err := c.Kube.TryApply(object); !kube.WebhookDown(err) {
			return fmt.Errorf("no webhook is down: %w", err)
		}
		return nil
	})
}

const (
	gone  = `{service: {namespace: $NS, name: gone}}`
	guard = `{service: {namespace: $NS, name: guard}}`
)

func TestADeadWebhookThatKeepsANamespaceIsRemovedAlone(t *testing.T) {
	c := open(e2e.NewScene(t))
	byURL := webhook("outside", `{url: "https://127.0.0.1:1/validate"}`, "Fail", "limitranges")
	configuration := c.configuration(byURL, webhook("dead", gone, "Fail", "configmaps"))
	c.Kube.Apply(c.Settings("a", "x"), configuration)
	c.awaitRefusal(c.Settings("a", "y"))
	c.remove(c.NamespaceNamed(c.Namespace))
	f := c.await(1, "error no-backend", "dead.example.com", "/gone does not exist", "blocks the deletion of Namespace")
	c.Check(lacks(c.backedUp(c.repair(f, 0), backup.FallbackNamespace), "dead.example.com"))
	c.Has(configuration, "{.webhooks[*].name}", "outside.example.com")
	c.Kube.AwaitGone(c.NamespaceNamed(c.Namespace))
}

func TestAWebhookThatRefusesItsOwnBackupIsBackedUpToAFile(t *testing.T) {
	t.Chdir(t.TempDir())
	c := open(e2e.SceneIn(t, sandboxtest.Config(t), sandboxtest.Namespace(t)))
	configuration := c.configuration(webhook("dead", gone, "Fail", "secrets"))
	c.Kube.Apply(configuration)
	c.awaitRefusal(c.SecretWith("a", "x"))
	output := c.repair(c.await(1, "error no-backend"), 0)
	c.Gone(configuration)
	files, err := filepath.Glob("*")
	if err != nil || len(files) != 1 {
		t.Fatal("want one backup, got", files, err)
	}
	c.Check(lacks(output, files[0]))
}

func TestAWebhookStaysIfItsBackendComesBack(t *testing.T) {
	c := open(e2e.NewScene(t))
	configuration := c.configuration(webhook("lenient", guard, "Ignore", "configmaps"))
	c.Kube.Apply(configuration)
	f := c.await(1, "warning no-backend")
	err := c.repairAfter(f, "", func() { c.Kube.Apply(c.Guard(e2e.AnyImage, "", "")[:2]...) })
	c.Check(lacks(fmt.Sprint(err), "has changed since the plan"))
	c.Exists(configuration)
	c.awaitHealthy()
}

func TestAWebhookBehindTheAPIServerItselfNeedsNoCA(t *testing.T) {
	c := open(e2e.NewScene(t))
	c.Kube.Apply(c.configuration(webhook("aggregated", `{service: {namespace: default, name: kubernetes}}`, "Fail", "limitranges")))
	if found := text(c.findings()...); strings.Contains(found, "bad-certificate") {
		t.Fatal(found)
	}
}

func TestARepairNamesWhatWouldUndoIt(t *testing.T) {
	c := open(e2e.NewScene(t))
	objects := c.Guard(e2e.AnyImage, "", "limitranges")
	objects[0] = e2e.Annotated(e2e.With(objects[0], "spec/replicas", 0), "argocd.argoproj.io/tracking-id", "platform:apps/Deployment:x/guard")
	c.Kube.Apply(objects...)
	c.Kube.Apply(c.YAML(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: scaledobjects.keda.sh},
  spec: {group: keda.sh, scope: Namespaced, names: {kind: ScaledObject, plural: scaledobjects}, versions: [
  {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---
{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: nights, namespace: $NS}, spec: {scaleTargetRef: {name: guard}}}`)...)
	f := c.await(1, "error no-backend", "scaled to zero")
	sandboxtest.Eventually(t, func() error {
		return lacks(c.repair(f, 0, "--dry-run"), "Application platform manages it", "/nights manages it")
	})
}

func TestAWebhookWhoseBackendCrashesIsRemovedOnlyIfAllowed(t *testing.T) {
	c := open(e2e.NewScene(t))
	objects := c.Guard(e2e.Crashes, "", "limitranges")
	c.Kube.Apply(objects...)
	f := c.await(1, "error no-backend", "no ready endpoint", "CrashLoopBackOff")
	if exit, _, all := c.run("dunnage", "doctor", "--kubeconfig", c.kubeconfig, "--fix", f.Repairs[0].Command[3], "--yes"); exit != 1 {
		t.Fatal("the webhook was removed without --allow:", all)
	}
	c.repair(f, 0)
	c.Gone(objects[2])
}

func TestAForegroundDeletionIsTracedToADeadWebhook(t *testing.T) {
	c := open(e2e.NewScene(t))
	owner, dependent := c.SecretWith("owner", "x"), c.Settings("dependent", "x")
	c.Kube.Apply(owner)
	dependent.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(c.Live(owner), owner.GroupVersionKind())})
	c.Kube.Apply(dependent, c.configuration(webhook("dead", gone, "Fail", "configmaps")))
	c.awaitRefusal(c.Settings("probe", "x"))
	c.remove(owner, client.PropagationPolicy(metav1.DeletePropagationForeground))
	c.await(1, "error no-backend", "blocks the deletion of Secret "+c.Namespace+"/owner")
}

func TestWhatMayNotBeReadIsUncheckedAndNoAlarm(t *testing.T) {
	c := open(e2e.NewScene(t))
	waits := held(c.Settings("waits", "x"), hold)
	c.Kube.Apply(waits, c.configuration(webhook("dead", gone, "Fail", "limitranges")))
	c.remove(waits)
	c.Kube.Apply(c.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS},
  rules: [{apiGroups: ["", admissionregistration.k8s.io], resources: [configmaps, validatingwebhookconfigurations], verbs: [get, list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NS}, subjects: [{kind: User, name: $NS}]}`)...)
	var all string
	sandboxtest.Eventually(t, func() error {
		_, _, all = c.run("dunnage", "doctor", "--kubeconfig", c.kubeconfig, "--as", c.Namespace)
		return lacks(all, c.Namespace+"/gone: could not check whether it has a ready endpoint", "could not check the controllers of the finalizers")
	})
	if strings.Contains(all, "[no-backend]") || strings.Contains(all, "[finalizer]") {
		t.Fatal(all)
	}
}
