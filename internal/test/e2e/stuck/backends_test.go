package stuck_test

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/pki"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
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

func TestADeadAPIServiceThatKeepsANamespaceIsDeleted(t *testing.T) {
	c := open(e2e.NewIsolatedScene(t))
	api := c.One(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$GROUP}, spec: {group: $GROUP, version: v1,
  groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: $NS, name: gone}}}`)
	doomed := c.NamespaceNamed("own-doomed")
	c.Kube.Apply(api, doomed)
	c.AwaitGroup(false)
	c.remove(doomed)
	output := c.repair(c.await(1, "error no-backend APIService", "blocks the deletion of Namespace own-doomed"), 0)
	c.Check(lacks(output, "leave behind any objects of "+c.Group))
	c.Check(lacks(c.backedUp(output, c.Namespace), `"kind":"APIService"`))
	c.Kube.AwaitGone(doomed)
}

func TestACAThatDoesNotMatchIsReplaced(t *testing.T) {
	c := open(e2e.NewIsolatedScene(t))
	stale, err := pki.NewCA("stale")
	c.Check(err)
	for _, object := range c.Operator(fixture.Options{Version: 2, Webhooks: true}) {
		text := string(fixture.YAML(object))
		if object.GetKind() != "Secret" {
			text = strings.ReplaceAll(text, base64.StdEncoding.EncodeToString(c.CA()), base64.StdEncoding.EncodeToString(stale.Cert))
		}
		c.Kube.Apply(fixture.Objects(text)...)
	}
	widget := c.Widget("w", fixture.V1alpha1, 1)
	c.await(3, "error bad-certificate CustomResourceDefinition", "does not match the serving certificate in Secret own/operator")
	c.awaitRefusal(widget)
	for left := 3; left > 0; left-- {
		c.repair(c.await(left, "bad-certificate"), 0)
	}
	c.Kube.Apply(widget)
	c.awaitHealthy()

	expired := c.findingsIn(2 * 365 * 24 * time.Hour)
	c.Check(lacks(text(expired...), "the serving certificate in Secret own/operator expired on"))
}

// upgradeOnlyCRD leaves a Widget that is stored in v1alpha1, under a CRD that stores v1 and whose conversion webhook does not exist.
func (c *clinic) upgradeOnlyCRD() {
	c.Kube.Apply(c.WidgetCRD(), c.Widget("w", fixture.V1alpha1, 7), c.Operator(fixture.Options{Version: 2})[0])
}

func TestADeadConversionWebhookIsRemovedWithNoLoss(t *testing.T) {
	c := open(e2e.NewIsolatedScene(t))
	c.upgradeOnlyCRD()
	output := c.repair(c.await(1, "error no-backend CustomResourceDefinition", "conversion webhook"), 0)
	c.Has(c.WidgetCRD(), "{.spec.conversion.strategy} {.spec.versions[*].served} {.spec.versions[*].storage}", "None true false true false")
	c.Has(c.Widget("w", fixture.V1alpha1, 7), "{.spec.size}", "7")
	c.Check(lacks(c.backedUp(output, c.Namespace), `"size":7`))
	c.awaitHealthy()
}

func TestOwnerReferencesMoveBeforeAVersionStopsBeingServed(t *testing.T) {
	c := open(e2e.NewIsolatedScene(t))
	crd := c.Operator(fixture.Options{Version: 2})[0]
	widget := c.Widget("w", fixture.V1, 7)
	c.Kube.Apply(crd, widget)
	dependent := c.Settings("dependent", "x")
	dependent.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: c.Group + "/v1alpha1", Kind: "Widget", Name: "w", UID: c.UID(widget)}})
	c.Kube.Apply(dependent)
	c.repair(c.await(1, "error no-backend"), 0)
	c.Has(crd, "{.spec.versions[*].served}", "false true")
	c.Has(widget, "{.spec.dimensions.size}", "7")
	c.Has(dependent, "{.metadata.ownerReferences[0].apiVersion}", c.Group+"/v1")
}

func TestACRDIsTracedToItsDeadConversionWebhook(t *testing.T) {
	c := open(e2e.NewIsolatedScene(t))
	c.upgradeOnlyCRD()
	c.remove(c.WidgetCRD())
	output := c.repair(c.await(1, "error no-backend", "blocks the deletion of CustomResourceDefinition"), 0)
	c.Kube.AwaitGone(c.WidgetCRD())
	c.Check(lacks(c.backedUp(output, c.Namespace), `"size":7`))
}

func TestObjectsStoredInTwoShapesKeepTheirConversionWebhook(t *testing.T) {
	c := open(e2e.NewIsolatedScene(t))
	c.upgradeOnlyCRD()
	c.Kube.Apply(c.Widget("newer", fixture.V1, 8))
	c.Check(lacks(c.repair(c.await(1, "error no-backend"), 1), "rewrite-loses"))
	c.Has(c.WidgetCRD(), "{.spec.conversion.strategy}", "Webhook")
}
