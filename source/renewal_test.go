package source_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/olm"
	"dunnage.dev/dunnage/internal/source/target"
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
}

func TestAChartsCertificateIsRenewedAndItsPasswordKept(t *testing.T) {
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+"-- app/templates/a.yaml --\n"+
		configMap("a", `cert: {{ (genSelfSignedCertWithKey "a" nil nil 30 (genPrivateKey "ecdsa")).Cert | b64enc }}`, "password: {{ randAlpha 20 }}"))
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
	if c, p := onDay(19); c != cert || p != password {
		t.Error("the certificate was renewed before it was due")
	}
	if c, p := onDay(21); c == cert || p != password {
		t.Error("want a new certificate and the same password")
	}
}
