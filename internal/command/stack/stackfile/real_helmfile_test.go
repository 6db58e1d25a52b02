package stackfile

import (
	"bytes"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/source/manifest"
	"dunnage.dev/dunnage/internal/source/remotetest"
)

func needPrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("%s is not on PATH", name)
		}
	}
	t.Setenv("HELMFILE_UPGRADE_NOTICE_DISABLED", "1")
	t.Setenv("SOPS_DISABLE_VERSION_CHECK", "1")
	t.Setenv("KUBECONFIG", t.TempDir()+"/none")
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, &stderr)
	}
	return string(out)
}

// wantSameAsHelmfile compares the objects with those of "helmfile template", directly and through a stack file.
func wantSameAsHelmfile(t *testing.T, flags ...string) *File {
	t.Helper()
	rendered := run(t, "helmfile", append(flags, "template", "--skip-deps")...)
	objects, findings, err := manifest.Parse(t.Context(), []manifest.File{{Name: "helmfile", Data: []byte(rendered)}})
	if err != nil || len(objects) == 0 {
		t.Fatal(err, describe(findings))
	}
	want := map[string]string{}
	addObjects(want, objects)
	f := mustReadText(t, run(t, "helmfile", append(flags, "build", "--embed-values")...), "")
	wantEqual(t, objectsOf(t, f), want)
	wantSameWhenWritten(t, f)
	return f
}

func TestValuesAndSettingsAreThoseOfHelmfile(t *testing.T) {
	needPrograms(t, "helmfile", "helm")
	inFolder(t, echoChart("charts/echo", "1.0.0")+`-- deploy/helmfile.yaml.gotmpl --
environments:
  prod: {values: [{debug: {enabled: false}, size: 3}]}
---
helmfiles: [base/helmfile.yaml]
helmDefaults: {wait: true, timeout: 120, createNamespace: false, historyMax: 3, kubeContext: prod-eu}
commonLabels: {team: web}
releases:
- name: shop
  namespace: web
  chart: ../charts/echo
  version: 9.9.9
  labels: {tier: apps}
  needs: [web/cache]
  values:
  - {first: inline, size: {{ .Values.size }}, list: [{a: 1, b: 2}], buffering: "off", gone: here}
  - ../shared.yaml
  - named.yaml.gotmpl
  - {last: inline, gone: null}
  set:
  - {name: big, value: 2000000}
  - {name: "list[0].b", value: "x,{y}"}
  - {name: hosts, values: [a, 1]}
  - {name: empty, value: ""}
  - {name: script, file: script.sh}
  setString: [{name: text, value: 10}]
- {name: cache, namespace: web, chart: ../charts/echo, wait: false, timeout: 30}
- {name: debug, chart: ../charts/echo, condition: debug.enabled}
- {name: old, chart: ../charts/echo, installed: false}
-- deploy/base/helmfile.yaml --
environments: {prod: {}}
---
releases: [{name: db, namespace: data, chart: ../../charts/echo, values: [db.yaml]}]
-- deploy/base/db.yaml --
big: 2000000
-- shared.yaml --
{first: file, last: file, tls: no, since: 2020-01-01}
-- deploy/named.yaml.gotmpl --
name: {{ .Release.Name }}
-- deploy/script.sh --
{ echo a,b\n; }
`)
	f := wantSameAsHelmfile(t, "--file", "deploy/helmfile.yaml.gotmpl", "--environment", "prod")
	wantEqual(t, settingsOf(f), []string{
		"prod-eudata/db map[chart:echo] [] false 0s true false []",
		"prod-euweb/shop map[chart:echo team:web tier:apps] [web/cache] false 2m0s false false []",
		"prod-euweb/cache map[chart:echo team:web] [] false 30s true false []",
		"prod-eudefault/debug map[chart:echo team:web] [] true 2m0s false false []",
		"prod-eudefault/old map[chart:echo team:web] [] true 2m0s false false []",
	})
}

func TestFoldersAndPatchesGiveTheObjectsOfHelmfile(t *testing.T) {
	needPrograms(t, "helmfile", "helm", "kustomize")
	inFolder(t, echoChart("echo", "1.0.0")+`-- helmfile.yaml --
releases:
- {name: plain, namespace: web, chart: plain}
- {name: overlay, namespace: web, chart: overlay}
- name: shop
  namespace: web
  chart: echo
  strategicMergePatches:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {a: merge, b: merge}}
  - merge.yaml
  jsonPatches:
  - target: {version: v1, kind: ConfigMap, name: shop}
    patch: [{op: add, path: /data/a, value: json}, {op: remove, path: /data/printed}]
  - json.yaml
  transformers:
  - apiVersion: builtin
    kind: LabelTransformer
    metadata: {name: team}
    labels: {team: web}
    fieldSpecs: [{path: metadata/labels, create: true}]
  - transformers.yaml
-- merge.yaml --
{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {c: file}}
-- json.yaml --
target: {version: v1, kind: ConfigMap, name: shop}
patch: [{op: add, path: /data/d, value: file}]
-- transformers.yaml --
apiVersion: builtin
kind: PatchTransformer
metadata: {name: last}
target: {kind: ConfigMap}
patch: '[{"op": "add", "path": "/data/b", "value": "transformer"}]'
---
apiVersion: builtin
kind: AnnotationsTransformer
metadata: {name: note}
annotations: {example.com/note: "51"}
fieldSpecs: [{kind: ConfigMap, path: metadata/annotations, create: true}]
-- plain/a.yaml --
apiVersion: v1
kind: ConfigMap
metadata: {name: plain, namespace: other}
-- overlay/kustomization.yaml --
namespace: other
resources: [a.yaml]
-- overlay/a.yaml --
apiVersion: v1
kind: ServiceAccount
metadata: {name: robot}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: robot}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: robot}]
`)
	wantSameAsHelmfile(t)
}

func TestAHelmfilesSecretsAreDecryptedFromTheirOwnFile(t *testing.T) {
	needPrograms(t, "helmfile", "helm", "sops", "age-keygen")
	dir := inFolder(t, echoChart("echo", "1.0.0")+`-- helmfile.yaml --
releases:
- name: shop
  chart: echo
  values: [{user: plain, host: db}]
  secrets: ["secrets/{{ .Release.Name }}.yaml"]
-- secrets/shop.yaml --
user: admin
# The keys are not sorted, as they are in helmfile's copy.
password: hunter2-x
`)
	key := run(t, "age-keygen")
	remotetest.Write(t, dir, "-- key.txt --\n"+key)
	t.Setenv("SOPS_AGE_KEY_FILE", dir+"/key.txt")
	run(t, "sops", "--encrypt", "--in-place", "--age", regexp.MustCompile(`age1\w+`).FindString(key), "secrets/shop.yaml")
	for _, args := range [][]string{{"build", "--embed-values"}, {"build"}} {
		f := mustReadText(t, run(t, "helmfile", args...), "")
		wantEqual(t, echoed(t, f.Releases[0], "values"), `{"host":"db","password":"hunter2-x","user":"admin"}`)
		if text := wantSameWhenWritten(t, f); strings.Contains(text, "hunter2") {
			t.Error(text)
		}
	}
}
