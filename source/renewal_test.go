package source_test

import (
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/olm"
	"dunnage.dev/dunnage/internal/source/renewal"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/plan"
)

func TestAnOperatorsCertificateIsRenewed(t *testing.T) {
	inFolder(t, operatorFiles(""))
	operator, _, err := olm.Load(t.Context(), folder.Local("op"))
	must(t, err)
	last := &bundle.Bundle{}
	inMonth := func(month int) (leaf, pod, trusted string) {
		last, _, err = operator.Render(t.Context(), olm.Settings{Target: &target.Target{Namespace: "ops"}, Memo: last.Memo, Now: time.Now().AddDate(0, month, 0)}, nil)
		must(t, err)
		ca, err := base64.StdEncoding.DecodeString(field(t, last, "check.example.com", ".webhooks[0].clientConfig.caBundle"))
		must(t, err)
		return field(t, last, "Secret/manager-service-cert", `.data.tls\.crt`), field(t, last, "Deployment/manager", ".spec.template"), string(ca)
	}
	leaf, pod, ca := inMonth(0)
	if l, p, c := inMonth(15); l != leaf || p != pod || c != ca {
		t.Error("the certificate was renewed before it was due")
	}
	if l, p, c := inMonth(17); l == leaf || p == pod || c != ca {
		t.Error("want a new certificate and new Pods, under the same CA")
	}
	if _, _, c := inMonth(90); c == ca || !strings.Contains(c, ca) {
		t.Error("want a new CA, with the old one still trusted")
	}

	// While a run is under way, either side may still be that of the run before.
	for _, every := range []int{1, 5, 7, 9, 17, 23} {
		last = &bundle.Bundle{}
		leaf, _, ca = inMonth(0)
		for month := every; month < 300; month += every {
			newLeaf, _, newCA := inMonth(month)
			for _, pair := range [][2]string{{newLeaf, newCA}, {newLeaf, ca}, {leaf, newCA}} {
				if err := verify(t, pair[0], pair[1], time.Now().AddDate(0, month, 0)); err != nil && (pair[0] == newLeaf || !strings.Contains(err.Error(), "expired")) {
					t.Fatalf("with a run every %d months, in month %d: %v", every, month, err)
				}
			}
			leaf, ca = newLeaf, newCA
		}
	}
}

func verify(t *testing.T, encodedLeaf, trusted string, now time.Time) error {
	leaf, err := base64.StdEncoding.DecodeString(encodedLeaf)
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(trusted))
	_, err = renewal.Parse(leaf).Verify(x509.VerifyOptions{Roots: roots, CurrentTime: now})
	return err
}

func TestARenewedCertificateReachesTheOperator(t *testing.T) {
	options, c := inCluster(t)
	f := fixture.New(options.Namespace+".example.com", options.Namespace)
	inFolder(t, operatorFiles(""))
	must(t, os.Remove("op/manifests/crd.yaml"))
	for _, o := range f.Operator(fixture.Options{Webhooks: true}) {
		switch kind := o.GetKind(); kind {
		case "CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding":
			write(t, "op/manifests/"+kind+".yaml", string(fixture.YAML(o)))
		case "Deployment":
			spec, err := json.Marshal(o.Object["spec"])
			must(t, err)
			write(t, "op/manifests/csv.yaml", fmt.Sprintf(`{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: op}, spec: {
  installModes: [{type: AllNamespaces, supported: true}], install: {strategy: deployment, spec: {deployments: [{name: manager, spec: %s}]}},
  webhookdefinitions: [{type: ValidatingAdmissionWebhook, generateName: check.%s, deploymentName: manager, targetPort: 9443, webhookPath: /validate,
    admissionReviewVersions: [v1], sideEffects: None, rules: [{apiGroups: [%[2]s], apiVersions: ["*"], operations: ["*"], resources: [widgets]}]}]}}`, spec, f.Group))
		}
	}
	operator, _, err := olm.Load(t.Context(), folder.Local("op"))
	must(t, err)
	old := &bundle.Bundle{}
	for _, monthsAgo := range []int{81, 17} { // Today, both the CA and the certificate are due.
		old, _, err = operator.Render(t.Context(), olm.Settings{Target: &target.Target{Namespace: options.Namespace}, Memo: old.Memo, Now: time.Now().AddDate(0, -monthsAgo, 0)}, nil)
		must(t, err)
	}
	old.Memo = fmt.Appendf(nil, `{"olm/op": %s}`, old.Memo)
	r := newRelease(t, options)
	equal(t, r.apply(old), plan.Done)
	ask := func() error { // Only the operator itself gives this answer.
		if err := c.TryApply(f.Widget("bad", fixture.V1alpha1, -1)); err == nil || !strings.Contains(err.Error(), "denied the request") {
			return fmt.Errorf("the webhook has not denied it: %w", err)
		}
		return nil
	}
	sandboxtest.Eventually(t, ask)

	r.onEvent = func(plan.Event) {
		if err := ask(); err != nil && strings.Contains(err.Error(), "x509") {
			t.Error(err)
		}
	}
	renewed := r.load("op")
	equal(t, r.apply(renewed), plan.Done)
	const mark = `.spec.template.metadata.annotations.dunnage\.dev/certificate`
	if field(t, renewed, "Deployment/manager", mark) == field(t, old, "Deployment/manager", mark) {
		t.Error("the certificate was not renewed")
	}
	sandboxtest.Eventually(t, func() error {
		pods, err := c.Core.CoreV1().Pods(options.Namespace).List(t.Context(), metav1.ListOptions{})
		if err == nil && (len(pods.Items) != 1 || pods.Items[0].Annotations["dunnage.dev/certificate"] != field(t, renewed, "Deployment/manager", mark)) {
			err = errors.New("a Pod with the old certificate still runs")
		}
		return cmp.Or(err, ask())
	})
	equal(t, r.apply(r.load("op")), plan.Unchanged)
}

func TestAChartsCertificateIsRenewedAndItsPasswordKept(t *testing.T) {
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+"-- app/templates/a.yaml --\n"+
		`{{ $key := genPrivateKey "ecdsa" }}{{ $ca := genCAWithKey "ca" 300 $key }}`+"\n"+
		configMap("a", `cert: {{ (genSignedCertWithKey "a" nil nil 30 $ca $key).Cert | b64enc }}`, "ca: {{ b64enc $ca.Cert }}", "password: {{ randAlpha 20 }}"))
	chart, err := helm.Load(t.Context(), folder.Local("app"), &fetch.Fetcher{})
	must(t, err)
	last := &bundle.Bundle{}
	onDay := func(day int) (cert, password string) {
		release, err := chart.Release(t.Context(), helm.Settings{Target: &target.Target{}, Memo: last.Memo, Now: time.Now().AddDate(0, 0, day)})
		must(t, err)
		last, _, err = release.Render(t.Context(), nil)
		must(t, err)
		return field(t, last, "a", ".data.cert"), field(t, last, "a", ".data.password")
	}
	cert, password := onDay(0)
	ca := field(t, last, "a", ".data.ca")
	if c, p := onDay(19); c != cert || p != password {
		t.Error("the certificate was renewed before it was due")
	}
	if c, p := onDay(21); c == cert || p != password || field(t, last, "a", ".data.ca") != ca {
		t.Error("want a new certificate, and the same password and CA")
	}
	if _, p := onDay(201); p != password || field(t, last, "a", ".data.ca") == ca {
		t.Error("want a new CA and the same password")
	}
}
