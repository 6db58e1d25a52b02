package stackfile

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/source/remotetest"
	"dunnage.dev/dunnage/plan"
)

// wantSameWhenWritten checks that a stack's file reads back as the same stack, and returns that file.
func wantSameWhenWritten(t *testing.T, f *File) string {
	t.Helper()
	data, findings, err := f.AsStackFile()
	if err != nil || len(findings) > 0 {
		t.Fatal(err, describe(findings))
	}
	again := mustReadText(t, string(data), "")
	wantEqual(t, settingsOf(again), settingsOf(f))
	wantEqual(t, objectsOf(t, again), objectsOf(t, f))
	return string(data)
}

func TestAnEnvironmentIsWorkedIntoTheWrittenFile(t *testing.T) {
	inFolder(t, echoChart("deploy/echo", "1.0.0")+withEnvironments)
	text := wantSameWhenWritten(t, mustRead(t, "deploy/stack.yaml", "prod"))
	if !strings.HasPrefix(text, "releases:\n- name: shop\n") || !strings.Contains(text, "- deploy/prod.yaml\n") {
		t.Error(text)
	}
}

func asReleases(t *testing.T, f *File) (string, plan.Findings) {
	t.Helper()
	p, err := stack.Render(t.Context(), f.Stack, stack.Options{})
	if err != nil || p.Refused() {
		t.Fatal(err, p)
	}
	objects, findings := f.AsReleases(p, "installer")
	data, err := yaml.Marshal(objects)
	if err != nil {
		t.Fatal(err)
	}
	return string(data), findings
}

func TestReleaseObjectsHaveTheInferredOrderAndAllValues(t *testing.T) {
	inFolder(t, "-- base.yaml --\n{a: base, b: base}\n-- owner.yaml --\n{kind: Widget, metadata: {name: w, labels: {owner: shop}}}\n")
	server := httptest.NewServer(remotetest.Registry())
	defer server.Close()
	host := strings.TrimPrefix(server.URL, "http://")
	remotetest.Push(t, host+"/shop:1.0.0", echoChart(".", "1.0.0")+"-- templates/w.yaml --\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}\n")
	remotetest.Push(t, host+"/crds:1.0.0", `-- manifests/crd.yaml --
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec: {group: example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true}]}
`)
	text, findings := asReleases(t, mustReadText(t, fmt.Sprintf(`releases:
- name: shop
  namespace: web
  labels: {tier: apps, note: not a label}
  timeout: 2m
  wait: false
  allow: [volume-data=files]
  sources: [{location: "oci://%[1]s/shop", version: 1.x, valueFiles: [base.yaml], values: {b: inline}, set: [c=3]}]
  patches: [{path: owner.yaml}]
- {name: crds, namespace: base, sources: ["oci://%[1]s/crds:1.0.0"]}
`, host), ""))
	wantFindings(t, findings, "")
	wantEqual(t, strings.ReplaceAll(text, host, "HOST"), `- apiVersion: dunnage.dev/v1
  kind: Release
  metadata:
    name: crds
    namespace: base
  spec:
    serviceAccountName: installer
    sources:
    - location: oci://HOST/crds:1.0.0
- apiVersion: dunnage.dev/v1
  kind: Release
  metadata:
    labels:
      tier: apps
    name: shop
    namespace: web
  spec:
    allow:
    - code: volume-data
      object: files
    dependsOn:
    - name: crds
      namespace: base
    noWait: true
    patches:
    - patch: |
        {kind: Widget, metadata: {name: w, labels: {owner: shop}}}
    serviceAccountName: installer
    sources:
    - chart:
        values:
          a: base
          b: inline
          c: 3
        version: 1.x
      location: oci://HOST/shop
    timeout: 2m0s
`)
}

func TestWhatTheControllerCannotDoIsRefusedByName(t *testing.T) {
	inFolder(t, "-- secret.yaml --\n{password: 'ENC[AES256_GCM,data:x]', sops: {mac: 'ENC[AES256_GCM,data:y]', version: 3.9.0}}\n")
	f := mustReadText(t, `releases:
- name: a
  sources:
  - ./chart
  - {location: shop, repo: "@mine"}
  - {location: oci://registry.invalid/shop, valueFiles: [secret.yaml]}
  - {location: oci://registry.invalid/shop, set: [limits.bytes=2000000]}
  - {location: shop, repo: "https://user:hunter2@charts.invalid"}
  readiness: [{kind: ConfigMap, ready: "true"}]
`, "")
	objects, findings := f.AsReleases(&stack.Plan{Releases: []stack.ReleasePlan{{Release: f.Releases[0].Release}}}, "installer")
	wantFindings(t, findings, `
		stdin:4: the controller cannot read ./chart
		stdin:5: the controller does not know the repository
		stdin:6: secret.yaml is encrypted
		stdin:7: set gives limits.bytes a number
		stdin:8: the login and TLS settings
		stdin:9: a Release has no readiness`)
	wantEqual(t, len(objects), 0)
}
