package stuck_test

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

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
	c.Kube.Apply(c.Operator(fixture.Options{Image: e2e.AnyImage})[1:]...) // This controller has no Service.
	c.awaitPods(c.Controller(), "1")
	f := c.await(1, "error no-backend")
	c.Check(lacks(c.repair(f, 1), "operator is running, and may need v1alpha1"))
	c.Scale(fixture.Name, 0)
	c.repair(f, 0)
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
	f := c.await(1, "error no-backend")
	c.Check(lacks(c.repair(f, 1), "rewrite-loses"))
	c.Has(c.WidgetCRD(), "{.spec.conversion.strategy}", "Webhook")
	c.repair(f, 0, "--allow", "rewrite-loses="+c.WidgetCRDName())
	c.Has(c.WidgetCRD(), "{.spec.conversion.strategy}", "None")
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

func TestCertManagersAnnotationsLeadToTheServingCertificate(t *testing.T) {
	c := open(e2e.NewIsolatedScene(t))
	stale, err := pki.NewCA("stale")
	c.Check(err)
	ca, err := pki.NewCA("current")
	c.Check(err)
	serving, err := ca.Issue("guard." + c.Namespace + ".svc")
	c.Check(err)
	encode := base64.StdEncoding.EncodeToString
	c.Kube.Apply(c.Guard(e2e.AnyImage, "", "")[:2]...)
	c.awaitPods(c.Deployment("guard", ""), "1")
	c.Kube.Apply(c.YAML(fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: certificates.cert-manager.io}, spec: {group: cert-manager.io, scope: Namespaced, names: {kind: Certificate, plural: certificates},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: guard, namespace: $NS}, spec: {secretName: issued}}
---
{apiVersion: v1, kind: Secret, metadata: {name: issued, namespace: $NS}, data: {ca.crt: %s, tls.crt: %s, tls.key: %s}}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService,
  metadata: {name: v1.$GROUP, annotations: {cert-manager.io/inject-ca-from-secret: $NS/issued}},
  spec: {group: $GROUP, version: v1, groupPriorityMinimum: 100, versionPriority: 1, caBundle: %s, service: {namespace: $NS, name: guard}}}`,
		encode(ca.Cert), encode(serving.Cert), encode(serving.Key), encode(stale.Cert)))...)
	c.Kube.Await(sandboxtest.Ref("apiregistration.k8s.io/v1", "APIService", "", "v1."+c.Group), "{.status.conditions[0].status}", "True")
	trustsStale := fmt.Sprintf(`{service: {namespace: $NS, name: guard}, caBundle: %s}`, encode(stale.Cert))
	configuration := c.configuration(webhook("guard", trustsStale, "Fail", "limitranges"))
	c.Kube.Apply(e2e.Annotated(configuration, "cert-manager.io/inject-ca-from", c.Namespace+"/guard"))

	c.repair(c.await(2, "bad-certificate ValidatingWebhookConfiguration", "/issued"), 0)
	c.Has(configuration, "{.webhooks[0].clientConfig.caBundle}", encode(slices.Concat(stale.Cert, ca.Cert)))
	c.repair(c.await(1, "bad-certificate APIService", "/issued"), 0)
	c.awaitHealthy()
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
