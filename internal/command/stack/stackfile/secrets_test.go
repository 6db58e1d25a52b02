package stackfile

import (
	"encoding/base64"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/object/redact"
)

func TestABundleAloneKnowsWhatItsChartCopiedFromAnothersSecret(t *testing.T) {
	inFolder(t, `-- login.yaml --
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {used: ripe-plum, unused: sour-pear}}
-- web/Chart.yaml --
{apiVersion: v2, name: web, version: 1.0.0}
-- web/templates/settings.yaml --
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  motto: {{ lookup "v1" "Secret" "default" "login" | dig "data" "used" "" | b64dec | quote }}
`)
	f := mustReadText(t, "releases: [{name: db, sources: [login.yaml]}, {name: web, sources: [web]}]", "")
	p, err := stack.Render(t.Context(), f.Stack, stack.Options{})
	if err != nil || p.Refused() {
		t.Fatal(err, p)
	}
	secrets := redact.New()
	for _, release := range p.Releases {
		if release.Release.Name != "web" {
			continue
		}
		secrets.AddBundle(release.Bundle)
		if strings.Contains(string(release.Bundle.Memo), base64.StdEncoding.EncodeToString([]byte("sour-pear"))) {
			t.Error("a value that the chart did not use is stored")
		}
	}
	wantEqual(t, secrets.Text("got ripe-plum"), "got "+redact.Hidden)
}
