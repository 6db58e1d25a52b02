package stackfile

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/command/stack"
	"dunnage.dev/dunnage/internal/release/inputs"
	"dunnage.dev/dunnage/internal/source/load"
	"dunnage.dev/dunnage/internal/source/remotetest"
	"dunnage.dev/dunnage/plan"
)

// echoChart is a chart that puts its values into a ConfigMap. "printed" shows whether the value "big" is a whole number.
func echoChart(dir, version string) string {
	return strings.NewReplacer("DIR", dir, "VERSION", version).Replace(`-- DIR/Chart.yaml --
{apiVersion: v2, name: echo, version: VERSION}
-- DIR/templates/echo.yaml --
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  values: {{ toJson .Values | quote }}
  version: {{ .Chart.Version }}
  printed: "{{ .Values.big }}"
`)
}

// inFolder makes a folder with the files of a txtar archive the working directory.
func inFolder(t *testing.T, files string) string {
	t.Helper()
	dir := t.TempDir()
	remotetest.Write(t, dir, files)
	t.Chdir(dir)
	for _, name := range []string{"HELM_CONFIG_HOME", "HELM_CACHE_HOME", "HELM_DATA_HOME", "HELMFILE_CACHE_HOME", "DOCKER_CONFIG"} {
		t.Setenv(name, t.TempDir())
	}
	return dir
}

func describe(findings plan.Findings) string {
	var lines []string
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%s: %s", f.Origin, f.Summary))
	}
	return strings.Join(lines, "\n")
}

func readText(t *testing.T, text, environment string) (*File, plan.Findings) {
	t.Helper()
	f, findings, err := Read("-", Options{Stdin: strings.NewReader(text), Environment: environment})
	if err != nil || (f == nil) != findings.Refused() {
		t.Fatalf("got a file: %v, the error %v, and:\n%s", f != nil, err, describe(findings))
	}
	return f, findings
}

func mustReadText(t *testing.T, text, environment string) *File {
	t.Helper()
	f, findings := readText(t, text, environment)
	if len(findings) > 0 {
		t.Fatal(describe(findings))
	}
	return f
}

func mustRead(t *testing.T, location, environment string) *File {
	t.Helper()
	f, findings, err := Read(location, Options{Environment: environment})
	if err != nil || len(findings) > 0 {
		t.Fatal(err, describe(findings))
	}
	return f
}

// wantFindings checks that each line of want starts one finding, in order, and that there is no other.
func wantFindings(t *testing.T, findings plan.Findings, want string) {
	t.Helper()
	got, wanted := strings.Split(describe(findings), "\n"), strings.Split(strings.TrimSpace(want), "\n")
	matches := len(got) == len(wanted)
	for i := range min(len(got), len(wanted)) {
		matches = matches && strings.HasPrefix(got[i], strings.TrimSpace(wanted[i]))
	}
	if !matches {
		t.Errorf("got:\n%s\nwant:\n%s", describe(findings), want)
	}
}

func loadRelease(t *testing.T, r *stack.Release) *bundle.Bundle {
	t.Helper()
	b, findings, err := r.Load(t.Context(), load.Options{Release: r.Name, Namespace: r.Namespace})
	if b == nil {
		t.Fatalf("%s: %v\n%s", r.Name, err, describe(findings))
	}
	return b
}

// objectsOf returns the objects of the enabled releases, each as JSON under its kind and name.
func objectsOf(t *testing.T, f *File) map[string]string {
	t.Helper()
	objects := map[string]string{}
	for _, r := range f.Releases {
		if !r.Disabled {
			addObjects(objects, loadRelease(t, r).Objects)
		}
	}
	return objects
}

func addObjects(to map[string]string, objects []bundle.Object) {
	for _, o := range objects {
		data, _ := json.Marshal(o.Object)
		to[o.GetKind()+"/"+o.GetName()] = string(data)
	}
}

// echoed returns what each echoChart of a release has put under a key.
func echoed(t *testing.T, r *stack.Release, key string) string {
	t.Helper()
	var all []string
	for _, o := range loadRelease(t, r).Objects {
		if data, ok := o.Object["data"].(map[string]any); ok {
			all = append(all, fmt.Sprint(data[key]))
		}
	}
	return strings.Join(all, " ")
}

func wantEqual(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// settingsOf returns what a stack says of its releases, without their places.
func settingsOf(f *File) (lines []string) {
	for _, r := range f.Releases {
		var needs []plan.Release
		for _, need := range r.Needs {
			needs = append(needs, need.Release)
		}
		lines = append(lines, fmt.Sprint(f.Context, r.Release, r.Labels, needs, r.Disabled, r.Timeout, r.NoWait, r.NoHooks, r.Allow))
	}
	return lines
}

func TestEveryKeyReachesTheRelease(t *testing.T) {
	inFolder(t, echoChart("deploy/echo", "1.0.0")+`-- deploy/all.yaml --
name: platform
releases:
- {name: db, sources: [echo], enabled: false}
- {name: db, namespace: data, sources: [echo]}
- name: shop
  namespace: web
  labels: {tier: apps}
  needs: [data/db]
  timeout: 90s
  wait: false
  hooks: false
  allow: [volume-data=web/files]
  sources: [echo]
  runtimeKinds: [{group: example.com, kind: Plan}]
  ignoreFields: [{kind: ConfigMap, fields: [data.version]}]
`)
	f, findings, err := Read("deploy/all.yaml", Options{Namespace: "mine"})
	if f == nil {
		t.Fatal(err, describe(findings))
	}
	wantEqual(t, []any{f.Name, f.File, f.Releases[0].Namespace, f.Releases[0].Disabled}, []any{"platform", "all.yaml", "mine", true})
	shop := *f.Releases[2]
	b := loadRelease(t, &shop)
	wantEqual(t, []any{len(b.RuntimeKinds), b.Objects[0].GetAnnotations()["dunnage.dev/ignore-fields"]}, []any{1, "data.version"})
	shop.Load = nil
	wantEqual(t, shop, stack.Release{
		Release: plan.Release{Namespace: "web", Name: "shop"}, Origin: bundle.Origin{File: "deploy/all.yaml", Line: 5},
		Labels: map[string]string{"tier": "apps"}, Timeout: 90 * time.Second, NoWait: true, NoHooks: true,
		Needs: []stack.Need{{Release: plan.Release{Namespace: "data", Name: "db"}, Origin: bundle.Origin{File: "deploy/all.yaml", Line: 8}}},
		Allow: []plan.Permit{{Code: "volume-data", Object: "web/files"}},
	})
}

func TestEveryMistakeIsReportedAtOnceWithItsLine(t *testing.T) {
	inFolder(t, echoChart("a", "1.0.0")+echoChart("b", "1.0.0"))
	_, findings := readText(t, `releases:
- {name: db, namespace: one, sources: [a]}
- {name: db, namespace: two, sources: [a]}
- {name: db, namespace: two, sources: [a]}
- name: shop
  need: [db]
  needs:
  - db
  - cache
  - shop
  timeout: soon
  wait: hunter2
  allow:
  - volume-data
  - everything=x
  sources:
  - {location: a, version: 1.10}
  - {location: b, values: hunter2}
- {name: Shop, namespace: a.b, sources: [a]}
- {name: 7, sources: a}
- {name: bare}
- {sources: [{repo: x}]}
environments:
  prod:
    contxt: prod
    releases:
      shops: {enabled: false}
      shop:
        values: {password: hunter2}
        sources: {c: {version: "1"}}
`, "staging")
	wantFindings(t, findings, `
		stdin:4: the release two/db is given twice, first on line 3
		stdin:6: releases[3].need is not a setting
		stdin:8: "db" is the name of several releases
		stdin:9: the stack has no release "cache"
		stdin:10: the release default/shop needs itself
		stdin:11: "soon" is not a length of time
		stdin:12: releases[3].wait has the wrong type
		stdin:14: volume-data needs the object
		stdin:15: "everything" is not a finding that can be allowed
		stdin:17: the version is not text
		stdin:18: releases[3].sources[1].values has the wrong type
		stdin:19: "Shop" is not a valid name
		stdin:19: "a.b" is not a valid namespace
		stdin:20: releases[5].name has the wrong type
		stdin:20: releases[5].sources has the wrong type
		stdin:21: the release bare has no sources
		stdin:22: a source needs a location
		stdin:22: a release needs a name
		stdin:23: the stack has no environment "staging"
		stdin:25: environments.prod.contxt is not a setting
		stdin:27: the stack has no release "shops"
		stdin:28: values and a version need exactly one chart, and 2 sources
		stdin:30: "c" names 0 sources`)
	if strings.Contains(fmt.Sprint(findings), "hunter2") {
		t.Errorf("a value is quoted: %v", findings)
	}
}

func TestWhatIsNoStackIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                 "stdin: is empty",
		"releases: []":     "stdin:1: has no releases",
		"releases: [null]": "stdin:1: a release needs a name and sources",
		"releases: [shop]": "stdin:1: releases[0] has the wrong type",
		"- name: shop":     "stdin:1: is an array",
		"releases: [\n":    "stdin:1: is not valid YAML",
		"releases: [{name: a, sources: [a]}]\n---\nreleases: []":                  "stdin:3: is a second document",
		"releases:\n- name: a\n  chart: ./a":                                      "stdin: is a helmfile that has not been built",
		"releases:\n{{ range .Values.shops }}\n- chart: ./a\n{{ end }}":           "stdin: is a helmfile that has not been built",
		"helmfiles: [apps/*.yaml]":                                                "stdin: is a helmfile that has not been built",
		"releases:\n- {name: a, chart: ./a, values: [{sources: [service]}]}":      "stdin: is a helmfile that has not been built",
		"releases:\n- name: a\n  sources: [a]\n  chart: ./a":                      "stdin:4: releases[0].chart is not a setting",
		"filepath: helmfile.yaml\nrenderedvalues: {}\nhelmDefaults: {wait: true}": "stdin: has no releases",
	} {
		_, findings := readText(t, text, "")
		wantFindings(t, findings, want)
	}
}

func TestAFileReadsTheSameHoweverItIsSaved(t *testing.T) {
	inFolder(t, echoChart("echo", "1.0.0"))
	plain := "releases:\n- name: a\n  namespace: web\n  sources: [echo]\n- name: b\n  namespace: web\n  sources: [echo]\n  needs: [a]\n"
	want := mustReadText(t, plain, "")
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"---\n# A comment.\n---\n" + plain + "---\n",
		"x-web: &web {namespace: web, sources: [echo]}\nreleases:\n- {<<: *web, name: a}\n- {<<: *web, name: b, needs: [a]}\nenvironments:\n",
		`{"releases": [{"name": "a", "namespace": "web", "sources": ["echo"]},
			{"name": "b", "namespace": "web", "sources": [{"location": "echo"}], "needs": ["web/a"]}]}`,
	} {
		got := mustReadText(t, text, "")
		wantEqual(t, settingsOf(got), settingsOf(want))
		wantEqual(t, objectsOf(t, got), objectsOf(t, want))
	}
}

const withEnvironments = `-- deploy/stack.yaml --
releases:
- name: shop
  sources:
  - secret.yaml
  - {location: echo, valueFiles: [base.yaml], values: {b: inline, c: inline, d: inline}}
- name: pair
  sources: [{location: echo, releaseName: left}, {location: echo, releaseName: right}]
- {name: debug, sources: [echo], enabled: false}
environments:
  default:
    releases: {debug: {enabled: true}}
  prod:
    context: prod-eu
    releases:
      shop: {valueFiles: [prod.yaml], values: {d: prod-inline}, patches: [{path: patch.yaml}]}
      pair: {sources: {right: {values: {a: right}}}}
  next:
    releases: {shop: {version: 2.x}, pair: {patches: [{patch: "{kind: Job, metadata: {name: x}}"}]}}
-- deploy/secret.yaml --
{apiVersion: v1, kind: Secret, metadata: {name: shop}}
-- deploy/patch.yaml --
{kind: ConfigMap, metadata: {name: shop}, data: {patched: prod}}
-- deploy/base.yaml --
{a: base, b: base}
-- deploy/prod.yaml --
{c: prod, d: prod}
`

func TestAnEnvironmentWinsOverTheRelease(t *testing.T) {
	inFolder(t, echoChart("deploy/echo", "1.0.0")+withEnvironments)
	base, prod := mustRead(t, "deploy/stack.yaml", ""), mustRead(t, "deploy/stack.yaml", "prod")
	wantEqual(t, echoed(t, base.Releases[0], "values"), `{"a":"base","b":"inline","c":"inline","d":"inline"}`)
	wantEqual(t, echoed(t, prod.Releases[0], "values"), `{"a":"base","b":"inline","c":"prod","d":"prod-inline"}`)
	wantEqual(t, echoed(t, prod.Releases[0], "patched"), "prod")
	wantEqual(t, echoed(t, prod.Releases[1], "values"), `{} {"a":"right"}`)
	wantEqual(t, []any{base.Context, base.Releases[2].Disabled}, []any{"", false})
	wantEqual(t, []any{prod.Context, prod.ContextOrigin.Line, prod.Releases[2].Disabled}, []any{"prod-eu", 13, true})

	_, findings, _ := mustRead(t, "deploy/stack.yaml", "next").Releases[0].Load(t.Context(), load.Options{})
	wantFindings(t, findings, "deploy/echo: is version 1.0.0, and 2.x was asked for")
	_, findings, _ = mustRead(t, "deploy/stack.yaml", "next").Releases[1].Load(t.Context(), load.Options{})
	wantFindings(t, findings, "deploy/stack.yaml:18: ")
}

func TestAForgottenEnvironmentOrAnEmptiedFileIsNoticed(t *testing.T) {
	dir := inFolder(t, echoChart("deploy/echo", "1.0.0")+withEnvironments)
	shop := func(file, environment string) *bundle.Bundle {
		return loadRelease(t, mustRead(t, file, environment).Releases[0])
	}
	last := inputs.Of(shop("deploy/stack.yaml", "prod").Sources)
	wantEqual(t, inputs.Compare(last, shop(filepath.Join(dir, "deploy/stack.yaml"), "prod")), inputs.Gaps{})
	wantEqual(t, inputs.Compare(last, shop("deploy/stack.yaml", "")), inputs.Gaps{MissingFiles: []string{"deploy/prod.yaml"}})
	remotetest.Write(t, dir, "-- deploy/base.yaml --\n")
	wantEqual(t, inputs.Compare(last, shop("deploy/stack.yaml", "prod")), inputs.Gaps{EmptyFiles: []string{"deploy/base.yaml"}})
}

func TestTheFolderOfTheStackKeepsItsOwnProjectFile(t *testing.T) {
	inFolder(t, echoChart("echo", "1.0.0")+"-- dunnage.yaml --\nsources: [{location: echo, set: [big=1000000], setString: [text=1]}]\n")
	release := mustReadText(t, "releases: [{name: a, sources: [.]}]", "").Releases[0]
	wantEqual(t, echoed(t, release, "values")+echoed(t, release, "printed"), `{"big":1000000,"text":"1"}1000000`)
}

func TestOnlyAKustomizationTakesANamespace(t *testing.T) {
	inFolder(t, "-- k/kustomization.yaml --\n{namespace: own, resources: [a.yaml]}\n-- k/a.yaml --\n{apiVersion: v1, kind: Secret, metadata: {name: a}}\n")
	f := mustReadText(t, `releases:
- {name: a, sources: [{location: k, namespace: web}]}
- {name: b, sources: [{location: k/a.yaml, namespace: web}]}`, "")
	wantEqual(t, loadRelease(t, f.Releases[0]).Objects[0].GetNamespace(), "web")
	_, findings, _ := f.Releases[1].Load(t.Context(), load.Options{})
	wantFindings(t, findings, "stdin:3: k/a.yaml does not take these settings")
}

func TestALoadThatFailsQuotesNoSecret(t *testing.T) {
	inFolder(t, echoChart("echo", "1.0.0")+"-- echo/templates/fail.yaml --\n{{ fail .Values.password }}\n")
	for _, source := range []string{"values: {password: hunter2-x}", "set: [password=hunter2-x]", "set: ['password=a,hunter2-x']"} {
		release := mustReadText(t, "releases: [{name: a, sources: [{location: echo, "+source+"}]}]", "").Releases[0]
		b, findings, err := release.Load(t.Context(), load.Options{})
		if text := fmt.Sprint(findings, err); b != nil || strings.Contains(text, "hunter2") {
			t.Errorf("%s: %s", source, text)
		}
	}
}

func TestTheExampleInstallsTheOperatorFirst(t *testing.T) {
	for environment, want := range map[string]string{"": "[widgets shop trial-shop]", "prod": "[widgets shop]"} {
		p, err := stack.Render(t.Context(), mustRead(t, "../../../../examples/stack/stack.yaml", environment).Stack, stack.Options{})
		if err != nil || p.Refused() {
			t.Fatal(err, p)
		}
		var names []string
		for _, r := range p.Releases {
			names = append(names, r.Release.Name)
		}
		wantEqual(t, fmt.Sprint(names), want)
	}
}
