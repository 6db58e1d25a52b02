package trace

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/sandbox/pki"
)

func TestJudgeTLS(t *testing.T) {
	const host, twoYears = "hook.system.svc", 2 * 365 * 24 * time.Hour
	must := func(pair *pki.Pair, err error) *pki.Pair {
		if err != nil {
			t.Fatal(err)
		}
		return pair
	}
	ca, other := must(pki.NewCA("ca")), must(pki.NewCA("other"))
	serving, client := must(ca.Issue(host)).Cert, must(other.Issue("database")).Cert
	for _, test := range []struct {
		name     string
		caBundle []byte
		mounted  [][]byte
		later    time.Duration
		problem  string
		trusted  []byte
	}{
		{name: "it matches", caBundle: ca.Cert, mounted: [][]byte{client, serving}},
		{name: "one of two CAs matches", caBundle: slices.Concat(other.Cert, ca.Cert), mounted: [][]byte{serving}},
		{name: "only a certificate for another host is mounted", caBundle: ca.Cert, mounted: [][]byte{client}},
		{name: "no CA", problem: "has no certificate"},
		{name: "a placeholder", caBundle: []byte("\n"), mounted: [][]byte{ca.Cert, serving}, problem: "has no certificate", trusted: ca.Cert},
		{name: "an expired CA", caBundle: ca.Cert, later: twoYears, problem: "its CA expired"},
		{name: "an expired certificate", caBundle: ca.Cert, mounted: [][]byte{ca.Cert, serving}, later: twoYears, problem: "Secret system/tls expired"},
		{name: "another CA", caBundle: other.Cert, mounted: [][]byte{ca.Cert, serving}, problem: "does not match", trusted: slices.Concat(other.Cert, ca.Cert)},
		{name: "the right CA is nowhere", caBundle: other.Cert, mounted: [][]byte{other.Cert, serving}, problem: "does not match"},
	} {
		t.Run(test.name, func(t *testing.T) {
			var chains []chain
			for _, data := range test.mounted {
				parsed, err := cert.ParseCertsPEM(data)
				if err != nil {
					t.Fatal(err)
				}
				chains = append(chains, chain{secret: bundle.Ref{Kind: "Secret", Namespace: "system", Name: "tls"}, certificates: parsed})
			}
			got := judgeTLS(test.caBundle, host, chains, time.Now().Add(test.later))
			if !strings.Contains(got.Problem, test.problem) || (got.Problem == "") != (test.problem == "") {
				t.Errorf("the problem is %q, want %q", got.Problem, test.problem)
			}
			if !bytes.Equal(got.Trusted, test.trusted) {
				t.Errorf("the caBundle would be\n%s\nwant\n%s", got.Trusted, test.trusted)
			}
		})
	}
}
