package source_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/test/fixture"
	"dunnage.dev/dunnage/source"
)

// helmHistory stores one revision for each status. Each has its own number as the value "from".
func helmHistory(t *testing.T, c *sandboxtest.Client, options source.Options, kind, storage string, statuses ...string) {
	t.Helper()
	section := map[string]string{"Secret": "stringData", "ConfigMap": "data"}[kind]
	for i, status := range statuses {
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		_, err := fmt.Fprintf(w, `{"namespace": %q, "version": %d, "config": {"from": %[2]d}, "manifest": %q}`,
			options.Namespace, i+1, configMap("a"))
		must(t, err)
		must(t, w.Close())
		c.Apply(fixture.Objects(fmt.Sprintf(`{apiVersion: v1, kind: %s, %s: {release: %q}, metadata: {namespace: %s,
  name: sh.helm.release.v1.%s.v%d, labels: {owner: helm, name: %[5]s, version: "%[6]d", status: %s}}}`,
			kind, section, base64.StdEncoding.EncodeToString(zipped.Bytes()), storage, options.Release, i+1, status))...)
	}
}

func TestReuseFindsWhatHelmWould(t *testing.T) {
	for _, c := range []struct{ kind, statuses, want string }{
		{"Secret", "failed", `{"from":1} 2`},
		{"Secret", "failed failed", `{"from":2} 3`},
		{"Secret", "superseded deployed failed", `{"from":2} 4`},
		{"Secret", "deployed pending-upgrade", `{"from":1} 3`},
		{"Secret", "pending-install", `{"from":1} 2`},
		{"ConfigMap", "superseded deployed", `{"from":2} 3`},
		{"Secret", "superseded uninstalled", ""},
		{"Secret", "", ""},
	} {
		t.Run(c.kind+" "+c.statuses, func(t *testing.T) {
			options, client := inCluster(t)
			inFolder(t, echoChart+"-- app/templates/NOTES.txt --\n{{ .Release.Revision }}")
			helmHistory(t, client, options, c.kind, options.Namespace, strings.Fields(c.statuses)...)
			options.Adopt = c.kind == "ConfigMap"
			if c.want == "" {
				load(t, options, "app")
				options.Chart.ReuseValues = true
				refused(t, "error[no-values-to-reuse]", options, "app")
				return
			}
			refused(t, "error[values-dropped]", options, "app")
			options.Chart.ReuseValues = true
			b := load(t, options, "app")
			equal(t, field(t, b, "a", ".data.values")+" "+strings.TrimSpace(b.Notes), c.want)
		})
	}
}

func TestHelmsRecordInAnotherNamespace(t *testing.T) {
	options, c := inCluster(t)
	inFolder(t, echoChart)
	storage, namesake := options.Namespace+"-flux", options
	namesake.Namespace = options.Namespace + "-other"
	for _, name := range []string{storage, namesake.Namespace} {
		c.Apply(fixture.Objects(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", name))...)
	}
	create(c, options.Namespace, load(t, options, "app").Objects...)
	helmHistory(t, c, namesake, "Secret", namesake.Namespace, "deployed")
	reusing := options
	reusing.Chart.ReuseValues = true
	refused(t, "error[no-values-to-reuse]", reusing, "app")

	helmHistory(t, c, options, "Secret", storage, "superseded", "deployed")
	options.Adopt = true
	refused(t, "error[values-dropped]", options, "app")
	b, said := attempt(t, reusing, "app")
	equal(t, said, "warning[helm-release] app: reuses the values of Helm's record in the namespace "+storage+" []\n")
	equal(t, field(t, b, "a", ".data.values"), `{"from":2}`)

	r := newRelease(t, options)
	_, err := r.client.Apply(t.Context(), r.name, b, dunnage.Options{Adopt: true})
	must(t, err)
	for namespace, want := range map[string]int{storage: 0, namesake.Namespace: 1} {
		left, err := c.Core.CoreV1().Secrets(namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "owner=helm"})
		must(t, err)
		equal(t, len(left.Items), want)
	}
	r.options = reusing
	equal(t, field(t, r.load("app"), "a", ".data.values"), `{"from":2}`)
}
