package stuck_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"dunnage.dev/dunnage/internal/backup"
	"dunnage.dev/dunnage/internal/command/doctor"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/sandbox/pki"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/e2e"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

// An APIService that cannot be called breaks discovery for the whole cluster.
func TestAPIServicesAndCertificates(t *testing.T) {
	inTurn := ownCluster(t)
	inTurn("ADeadAPIServiceThatKeepsANamespaceIsDeleted", aDeadAPIServiceThatKeepsANamespaceIsDeleted)
	inTurn("ACAThatDoesNotMatchIsReplaced", aCAThatDoesNotMatchIsReplaced)
	inTurn("CertManagersAnnotationsLeadToTheServingCertificate", certManagersAnnotationsLeadToTheServingCertificate)
}

func aDeadAPIServiceThatKeepsANamespaceIsDeleted(c *clinic) {
	api := c.One(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$GROUP}, spec: {group: $GROUP, version: v1,
  groupPriorityMinimum: 100, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: $NS, name: gone}}}`)
	doomed := c.NamespaceNamed("doomed")
	c.Kube.Apply(api, doomed)
	c.AwaitGroup(false)
	c.remove(doomed)
	output := c.repair(c.await(1, "error no-backend APIService", "blocks the deletion of Namespace doomed"), 0)
	c.Check(lacks(output, "leave behind any objects of "+c.Group))
	c.Check(lacks(c.backedUp(output, c.Namespace), `"kind":"APIService"`))
	c.Kube.AwaitGone(doomed)
}

func aCAThatDoesNotMatchIsReplaced(c *clinic) {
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
	c.await(3, "error bad-certificate CustomResourceDefinition", "does not match the serving certificate in Secret "+c.Namespace+"/operator")
	c.awaitRefusal(widget)
	for left := 3; left > 0; left-- {
		c.repair(c.await(left, "bad-certificate"), 0)
	}
	c.Kube.Apply(widget)
	c.awaitHealthy()

	expired := c.findingsIn(2 * 365 * 24 * time.Hour)
	c.Check(lacks(text(expired...), "the serving certificate in Secret "+c.Namespace+"/operator expired on"))
}

func certManagersAnnotationsLeadToTheServingCertificate(c *clinic) {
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
  versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
---
{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: guard, namespace: $NS}, spec: {secretName: issued}}
---
{apiVersion: v1, kind: Secret, metadata: {name: issued, namespace: $NS},
  data: {ca.crt: %s, tls.crt: %s, tls.key: %s}}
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

	anExpiredCertificateIsRenewed(c)
	anAPIServiceStaysIfItIsAvailableAgain(c)
}

func anExpiredCertificateIsRenewed(c *clinic) {
	expired := func() doctor.Finding { return c.findingsIn(2 * 365 * 24 * time.Hour)[0] }
	if f := expired(); len(f.Repairs) > 0 {
		c.Fatal("nothing here would renew the certificate, and yet:", f.Repairs)
	}
	c.Kube.Apply(c.YAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: guard, namespace: $NS},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: guard}, subjects: [{kind: ServiceAccount, name: default}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: guard, namespace: $NS},
  rules: [{apiGroups: [""], resources: [secrets], verbs: [update]}]}`)...)
	c.repairWithKubectl(expired())
	c.Kube.Await(c.Deployment("guard", ""), "{.status.observedGeneration} {.status.updatedReplicas} {.status.replicas}", "2 1 1")

	issued := []byte(`{"metadata": {"annotations": {"cert-manager.io/certificate-name": "guard"}}}`)
	_, err := c.Kube.Core.CoreV1().Secrets(c.Namespace).Patch(c.Context(), "issued", types.MergePatchType, issued, metav1.PatchOptions{})
	c.Check(err)
	c.repairWithKubectl(expired())
	c.Has(sandboxtest.Ref("cert-manager.io/v1", "Certificate", c.Namespace, "guard"), "{.status.conditions[0].type}", "Issuing")
}

// The sandbox's backends always answer, so the aggregator's verdict is changed on its way to doctor until the plan is confirmed.
func anAPIServiceStaysIfItIsAvailableAgain(c *clinic) {
	api := sandboxtest.Ref("apiregistration.k8s.io/v1", "APIService", "", "v1."+c.Group)
	c.Kube.Await(api, "{.status.conditions[0].status}", "True")
	var isBack atomic.Bool
	cluster, err := kube.New(sandboxtest.Intercept(c.Config, func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		if err != nil || isBack.Load() || !strings.Contains(request.URL.Path, "/apiservices") {
			return response, err
		}
		body, err := io.ReadAll(response.Body)
		err = errors.Join(err, response.Body.Close())
		response.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte(`"status":"True"`), []byte(`"status":"False"`))))
		return response, err
	}))
	c.Check(err)
	name := "APIService/" + api.GetName()
	_, err = doctor.Fix(c.Context(), cluster, code.NoBackend, name, doctor.FixOptions{
		Backups: backup.Target{Namespace: c.Namespace}, Allow: []plan.Permit{{Code: code.NoBackend, Object: name}},
		Confirm: func(context.Context, *doctor.FixPlan) error { isBack.Store(true); return nil },
	})
	c.Check(lacks(fmt.Sprint(err), "has changed since the plan"))
	c.Exists(api)
}
