package stackfile

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/source/remotetest"
)

// These tests give the reader text in the form of "helmfile build". Those in real_helmfile_test.go run the program.

const built = "filepath: helmfile.yaml\n"

func TestWhatWouldChangeTheResultIsRefusedByName(t *testing.T) {
	inFolder(t, echoChart("echo", "1.0.0")+`-- linked.yaml --
token: ref+vault://shop/token
-- overlay/kustomization.yaml --
-- plain/a.yaml.gotmpl --
`)
	_, findings := readText(t, built+`hooks: [{command: echo}]
helmDefaults: {verify: false, skipDeps: true, historyMax: 3, reuseValues: true}
repositories: [{name: private, url: "s3://bucket", password: "ref+vault://hunter2"}]
releases:
- name: a
  chart: echo
  postRenderer: kustomize
  keyOfALaterVersion: true
  cascade: orphan
  values:
  - db: {password: "ref+awssm://hunter2"}
  - prod.yaml.gotmpl
  - linked.yaml
  - missing.yaml
  secrets: [{password: x, sops: {mac: x}}]
  set: [{name: token, value: "ref+vault://hunter2"}]
  needs: [other/b]
  condition: monitoring.enabled
  installed: true
- {name: b, chart: "{{ .Release.Name }}"}
- {name: c, chart: private/shop, kubeContext: east}
- {name: d, chart: overlay, values: [{namePrefix: x}], kubeContext: west}
- {name: e, chart: plain, needs: [other/b]}
- {name: f, chart: echo, transformers: [{apiVersion: builtin, kind: ReplicaCountTransformer}]}
- {name: unused, chart: echo, installed: false, hooks: [{command: echo}], kubeContext: north}
renderedvalues: {monitoring: {enabled: true}}
`, "")
	wantFindings(t, findings, `
		stdin:2: helmfile's hooks is not supported
		stdin:3: helmfile's reuseValues is not supported
		stdin:4: password is a ref+ value
		stdin:8: helmfile's postRenderer is not supported
		stdin:9: helmfile's keyOfALaterVersion is not supported
		stdin:10: helmfile's cascade is not supported
		stdin:12: db.password is a ref+ value
		stdin:13: prod.yaml.gotmpl is a template
		stdin:14: token of linked.yaml is a ref+ value
		stdin:15: there is no file missing.yaml
		stdin:16: SOPS cannot check helmfile's copy
		stdin:17: token is a ref+ value
		stdin:18: the stack has no release "other/b"
		stdin:21: the chart contains a template
		stdin:22: the repository private needs a plugin
		stdin:23: values for a kustomization are not supported
		stdin:23: the kubeContext is "west" here and "east" on line 22
		stdin:24: plain/a.yaml.gotmpl is a template
		stdin:24: the stack has no release "other/b"
		stdin:25: the transformer ReplicaCountTransformer is not supported`)
	if strings.Contains(fmt.Sprint(findings), "hunter2") {
		t.Errorf("a value is quoted: %v", findings)
	}
}

func TestTheContextOfAnEnvironmentIsNeverGuessed(t *testing.T) {
	text := built + `environments: {dev: {}, prod: {kubeContext: prod-eu}}
helmDefaults: {kubeContext: kind}
releases: [{name: a, chart: ./a}]`
	_, findings := readText(t, text, "")
	wantFindings(t, findings, "stdin:2: the environments differ in their kubeContext")
	_, findings = readText(t, text, "staging")
	wantFindings(t, findings, `stdin:2: the stack has no environment "staging"`)
	for environment, want := range map[string]string{"prod": "prod-eu", "dev": "kind", "default": "kind"} {
		wantEqual(t, mustReadText(t, text, environment).Context, want)
	}
	wantEqual(t, mustReadText(t, text+"\nkubeContext: from-flag", "").Context, "from-flag")
}

func TestChartsAreFoundAsHelmfileFindsThem(t *testing.T) {
	inFolder(t, echoChart("web/local", "1.0.0"))
	for release, want := range map[string]string{
		"chart: web/local, version: 2.0.0":                          "web/local  ",
		"chart: web/shop, devel: true":                              "shop https://charts.invalid >0.0.0-0",
		"chart: added/shop":                                         "shop @added ",
		"chart: hub/team/shop, version: 1.x":                        "oci://registry.invalid/charts/team/shop  1.x",
		"chart: hub/shop, version: '1.0.0@sha256:ab'":               "oci://registry.invalid/charts/shop@sha256:ab  ",
		"chart: 'git::ssh://git@git.invalid/a.git@charts/b?ref=v1'": "git::ssh://git@git.invalid/a.git//charts/b?ref=v1  ",
	} {
		source := mustReadText(t, built+`repositories:
- {name: web, url: "https://charts.invalid"}
- {name: hub, url: registry.invalid/charts, oci: true}
releases: [{name: a, `+release+"}]", "").entries[0].Sources[0]
		wantEqual(t, source.Location+" "+source.Repo+" "+source.Version, want)
	}
}

func TestRepositoriesAreReachedWithTheirLoginsWhichAreNeverWritten(t *testing.T) {
	dir := inFolder(t, "")
	registry := remotetest.Registry()
	open := httptest.NewServer(registry)
	defer open.Close()
	remotetest.Push(t, strings.TrimPrefix(open.URL, "http://")+"/charts/echo:1.2.0", echoChart(".", "1.2.0"))
	archive := remotetest.Archive(t, echoChart("echo", "1.1.0"))
	routes := http.NewServeMux()
	routes.Handle("/v2/", registry)
	routes.HandleFunc("/index.yaml", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, "apiVersion: v1\nentries:\n  echo:\n  - name: echo\n    version: 1.1.0\n    urls: [echo.tgz]\n")
	})
	routes.HandleFunc("/echo.tgz", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) })
	server := httptest.NewTLSServer(remotetest.Guarded(routes))
	defer server.Close()
	remotetest.Write(t, dir, "-- ca.pem --\n"+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	t.Setenv("MY_HUB_USERNAME", "user")
	t.Setenv("MY_HUB_PASSWORD", "hunter2")

	f := mustReadText(t, fmt.Sprintf(built+`repositories:
- {name: web, url: "https://%[1]s", username: user, password: hunter2, caFile: ca.pem}
- {name: my-hub, url: "%[1]s/charts", oci: true, caFile: ca.pem}
releases:
- {name: a, chart: web/echo, version: 1.x}
- {name: b, chart: my-hub/echo, version: 1.x}
- {name: c, chart: "oci://%[1]s/charts/echo", version: 1.2.0}
`, strings.TrimPrefix(server.URL, "https://")), "")
	for i, want := range []string{"1.1.0", "1.2.0", "1.2.0"} {
		wantEqual(t, echoed(t, f.Releases[i], "version"), want)
	}
	file, findings, err := f.AsStackFile()
	wantFindings(t, findings, "stdin:6: the login\nstdin:7: the login\nstdin:8: the login")
	objects, _ := asReleases(t, f)
	if text := string(file) + objects; err != nil || strings.Contains(text, "hunter2") || !strings.Contains(objects, "repo: "+server.URL) {
		t.Error(err, text)
	}
}

func TestOutputThatWasBuiltElsewhereIsReadBesideItsFile(t *testing.T) {
	dir := inFolder(t, echoChart("checkout/apps/echo", "1.0.0"))
	gone := filepath.Join(dir, "gone")
	text := fmt.Sprintf("---\n#  Source: %[1]s/apps/shop.yaml\n\nfilepath: shop.yaml\nreleases: [{name: a, chart: ./echo}]\n\n"+
		"---\n#  Source: %[1]s/helmfile.yaml\n\n"+built+"releases: [{name: b, chart: apps/echo}]\n", gone)
	for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
		if err := os.WriteFile("checkout/built.yaml", []byte(strings.ReplaceAll(text, "\n", lineEnd)), 0o600); err != nil {
			t.Fatal(err)
		}
		f := mustRead(t, "checkout/built.yaml", "")
		wantEqual(t, []any{f.File, len(objectsOf(t, f))}, []any{"helmfile.yaml", 2})
	}
}

func TestCiphertextIsNotSetAsAValue(t *testing.T) {
	inFolder(t, "-- key.yaml --\nkey: ENC[AES256_GCM,data:x]\nsops:\n  mac: ENC[AES256_GCM,data:y]\n  version: 3.9.0\n")
	_, findings := readText(t, built+"releases: [{name: a, chart: ./a, set: [{name: key, file: key.yaml}]}]", "")
	wantFindings(t, findings, "stdin:2: key.yaml is encrypted by SOPS")
}

func TestEmbeddedValuesThatGoMissingAreNoticed(t *testing.T) {
	inFolder(t, echoChart("echo", "1.0.0"))
	gaps := func(values string) inputs.Gaps {
		with := func(values string) *File {
			return mustReadText(t, built+"releases: [{name: a, chart: echo, values: "+values+"}]", "")
		}
		return inputs.Compare(inputs.Of(loadRelease(t, with("[{a: 1}, {b: 1, c: 1}]").Releases[0]).Sources), loadRelease(t, with(values).Releases[0]))
	}
	wantEqual(t, gaps("[{a: 2}, {b: 1}]"), inputs.Gaps{})
	wantEqual(t, gaps("[{a: 1}, {}]"), inputs.Gaps{EmptyFiles: []string{"values[1] of the helmfile"}})
	wantEqual(t, gaps("[{a: 1}]"), inputs.Gaps{MissingFiles: []string{"values[1] of the helmfile"}})
}

func TestAWordThatHelmMayReadAsABooleanIsPointedOut(t *testing.T) {
	inFolder(t, "")
	_, findings := readText(t, built+`releases: [{name: a, chart: ./a, values: [{ingress: {enabled: "no"}}]}]`, "")
	wantFindings(t, findings, "stdin:2: ingress.enabled is taken as this text")
}
