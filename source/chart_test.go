package source_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"dunnage.dev/dunnage/source"
)

func TestUmbrellaChart(t *testing.T) {
	inFolder(t, `
-- top/Chart.yaml --
`+chartFile("top", "1.0.0")+`dependencies:
- {name: operator, version: 1.x, condition: operator.enabled}
- {name: app, version: 1.0.0, alias: front, repository: "file://../app"}
- {name: app, version: 1.0.0, alias: back, repository: "file://../app", tags: [storage]}
-- top/values.yaml --
global: {colour: red}
front: {size: 2}
-- top/.helmignore --
crds/kustomization.yaml
-- top/crds/kustomization.yaml --
resources: []
-- top/templates/NOTES.txt --
Installed {{ .Release.Name }} in {{ .Release.Namespace }} on {{ .Capabilities.KubeVersion }}.
-- top/charts/operator/Chart.yaml --
`+chartFile("operator", "1.2.0")+`
-- top/charts/operator/crds/deep/widget.yaml --
`+crd("Widget")+`
-- top/charts/operator/templates/gadget.yaml --
`+crd("Gadget")+`
-- top/charts/operator/templates/NOTES.txt --
A subchart's notes are not shown.
-- app/Chart.yaml --
`+chartFile("app", "1.0.0")+`
-- app/values.yaml --
size: 1
-- app/templates/a.yaml --
`+configMap("{{ .Chart.Name }}", `a: "{{ .Values.global.colour }} {{ .Values.size }}"`))
	b := load(t, source.Options{Release: "shop", Namespace: "prod", KubeVersion: "1.33.1"}, "top")
	equal(t, names(b), "back front gadgets.example.com widgets.example.com")
	equal(t, field(t, b, "front", ".data.a")+", "+field(t, b, "back", ".data.a"), "red 2, red 1")
	equal(t, b.Notes, "Installed shop in prod on v1.33.1.\n")
	equal(t, find(t, b, "widgets.example.com").OriginOf("spec.scope").String(), "top/charts/operator/crds/deep/widget.yaml:6")
	equal(t, names(load(t, set("operator.enabled=false", "tags.storage=false"), filepath.Join("top", "Chart.yaml"))), "front")

	must(t, os.Remove("top/crds/kustomization.yaml")) // As "helm package" leaves it out.
	write(t, "top.tgz", pack(t, "top", ""))
	refused(t, `error[unsafe-path] top.tgz: "../app" leads out`, source.Options{}, "top.tgz")
	write(t, "top/charts/app-1.0.0.tgz", pack(t, "app", "app"))
	write(t, "top.tgz", pack(t, "top", "top"))
	equal(t, content(t, load(t, source.Options{}, "top.tgz")), content(t, b))
}

func TestHelmignoreDoesNotApplyToAPackedChart(t *testing.T) {
	inFolder(t, "-- top/Chart.yaml --\n"+chartFile("top", "1.0.0")+"-- top/.helmignore --\n*.txt\ncrds/\n-- top/charts/db/Chart.yaml --\n"+chartFile("db", "1.0.0")+
		"-- top/charts/db/motd.txt --\nhello\n-- top/charts/db/crds/a.yaml --\n"+crd("Widget")+
		"-- top/charts/db/templates/a.yaml --\n"+configMap("a", `motd: "{{ .Files.Get "motd.txt" | trim }}"`))
	write(t, "www/top.tgz", pack(t, "top", "top"))
	write(t, "www/sources.tgz", pack(t, "top", "repo/top"))
	www := "http://" + serve(t, fileServer("www"))
	const all, ignored = "a widgets.example.com hello", "a "
	for location, want := range map[string]string{"www/top.tgz": all, www + "/top.tgz": all, "top": ignored, www + "/sources.tgz//repo/top": ignored} {
		b := load(t, source.Options{}, location)
		equal(t, names(b)+" "+field(t, b, "a", ".data.motd"), want)
	}
}

func TestImportedValuesAndLibraryCharts(t *testing.T) {
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+`dependencies:
- {name: lib, version: 1.0.0, repository: "file://../lib", import-values: [shared, {child: inner, parent: taken}]}
-- app/templates/a.yaml --
`+configMap("a", `a: "{{ include "lib.greet" . }} {{ .Values.taken.size }}"`)+`
-- lib/Chart.yaml --
`+chartFile("lib", "1.0.0")+`type: library
-- lib/values.yaml --
{exports: {shared: {who: "{{ .Chart.Name }}"}}, inner: {size: 3}}
-- lib/templates/_greet.tpl --
{{ define "lib.greet" }}hello {{ tpl .Values.who . }}{{ end }}
-- lib/templates/never.yaml --
`+configMap("never"))
	b := load(t, source.Options{}, "app")
	equal(t, names(b)+": "+field(t, b, "a", ".data.a"), "a: hello app 3")
}

var echoChart = `
-- app/Chart.yaml --
` + chartFile("app", "1.0.0") + `
-- app/templates/a.yaml --
` + configMap("a", `values: {{ toJson .Values | quote }}`, `big: "{{ .Values.big }} {{ .Values.huge }}"`)

func TestValuesInHelmsOrder(t *testing.T) {
	inFolder(t, echoChart+`
-- app/values.yaml --
{a: chart, b: chart, c: chart, gone: chart}
-- one.yaml --
{b: one, c: one, d: one, gone: null}
-- note.txt --
from a file
`)
	b := load(t, source.Options{Stdin: strings.NewReader("c: two"), Chart: source.ChartOptions{
		ValueFiles: []string{"one.yaml", "-"}, SetJSON: []string{`d=[1,2]`, `{"e":{"f":true}}`}, Set: []string{"d[1]=3,g=true"},
		SetString: []string{"h=true"}, SetFile: []string{"i=note.txt"}, SetLiteral: []string{"j=a,b=c"},
	}}, "app")
	equal(t, field(t, b, "a", ".data.values"), `{"a":"chart","b":"one","c":"two","d":[1,3],"e":{"f":true},"g":true,"h":"true","i":"from a file\n","j":"a,b=c"}`)
}

func TestAValueIsNotDroppedInSilence(t *testing.T) {
	inFolder(t, echoChart+"-- values.yaml --\nhuge: 2000000\n-- empty.yaml --\n")
	options := set("big=1000000", "db.password=hunter2")
	options.Chart.ValueFiles = []string{"values.yaml"}
	first := load(t, options, "app")
	equal(t, field(t, first, "a", ".data.big"), "1000000 2e+06") // As in Helm.

	lacks(t, refused(t, "error[values-dropped] app: the installed release has values that this run does not set: 2 in all [db.password huge]", after(first, 1, set("big=2")), "app"), "hunter2")
	load(t, after(first, 1, set("big=2", "huge=null", "db=none")), "app")
	with := func(c source.ChartOptions) source.Options { return after(first, 1, source.Options{Chart: c}) }
	reused := load(t, with(source.ChartOptions{ReuseValues: true}), "app")
	equal(t, content(t, reused)+string(reused.Memo), content(t, first)+string(first.Memo))
	equal(t, field(t, load(t, with(source.ChartOptions{ReuseValues: true, Set: []string{"big=2"}}), "app"), "a", ".data.big"), "2 2e+06")
	equal(t, field(t, load(t, with(source.ChartOptions{ResetValues: true}), "app"), "a", ".data.values"), "{}")
	equal(t, field(t, load(t, with(source.ChartOptions{ValueFiles: []string{"empty.yaml"}}), "app"), "a", ".data.values"), "{}")
	refused(t, "both reused and reset", with(source.ChartOptions{ReuseValues: true, ResetValues: true}), "app")

	write(t, "app/Chart.yaml", chartFile("renamed", "2.0.0"))
	refused(t, "values-dropped", with(source.ChartOptions{}), "app")
}

func TestBadChartsAndValues(t *testing.T) {
	for _, c := range []struct {
		files, want string
		options     source.Options
	}{
		{files: "-- app/templates/b.yaml --\n\n{{ required \"give a size\" .Values.size }}", want: "error[render-failed] app/templates/b.yaml:2: the template fails: give a size"},
		{files: "-- app/templates/b.yaml --\n\n\n{{ .Values.a.b }}", want: "app/templates/b.yaml:3: the template fails: <.Values.a.b>: nil pointer"},
		{files: "-- app/templates/b.yaml --\n{{ if }}", want: "error[render-failed] app/templates/b.yaml:1:"},
		{files: "-- app/templates/b.yaml --\n{{ randAlpha }}", want: "wrong number of args for randAlpha: "},
		{files: "-- app/templates/b.yaml --\n{{ define \"x\" }}{{ include \"x\" . }}{{ end }}{{ include \"x\" . }}", want: "error[render-failed]"},
		{files: "-- app/templates/b.yaml --\na: b\n c: d", want: "error[invalid-syntax] app/templates/b.yaml: is not valid YAML"},
		{files: "-- app/values.yaml --\na: b\n c: hunter2", want: "error[invalid-syntax] app/values.yaml:2:"},
		{files: "-- app/Chart.yaml --\napiVersion: v2\nname: app", want: "error[invalid-source] app: is not a valid chart"},
		{files: "-- app/Chart.yaml --\n" + chartFile("app", "1.0.0") + "type: library", want: "is a library chart"},
		{files: "-- app/Chart.yaml --\n" + chartFile("app", "1.0.0") + "dependencies: [{name: db, version: 1.0.0}]", want: `error[missing-dependency] app/Chart.yaml: the dependency "db"`},
		{files: "-- app/Chart.yaml --\n" + chartFile("app", "1.0.0") + `dependencies: [{name: app, version: 1.0.0, repository: "file://."}]`, want: "depends on itself"},
		{files: "-- app/Chart.yaml --\n" + chartFile("app", "1.0.0") + `kubeVersion: ">=1.30"`, options: source.Options{KubeVersion: "v1.29.3-gke.1"}, want: "error[kube-version] app: needs Kubernetes >=1.30"},
		{files: "-- app/values.schema.json --\n" + `{"properties": {"key": {"pattern": "^[0-9]+$"}}}`, options: set("key=hunter2"), want: "at '/key': the value does not match pattern"},
		{files: "-- v.yaml --\ndb:\n\u00a0\u00a0password: hunter2", options: source.Options{Chart: source.ChartOptions{ValueFiles: []string{"v.yaml"}}}, want: "v.yaml:2: a key is indented with no-break spaces"},
		{files: "-- v.yaml --\n- hunter2", options: source.Options{Chart: source.ChartOptions{ValueFiles: []string{"v.yaml"}}}, want: "v.yaml:1: is an array, and must be a map"},
		{options: source.Options{Chart: source.ChartOptions{ValueFiles: []string{"absent.yaml"}}}, want: "absent.yaml"},
		{options: source.Options{Stdin: strings.NewReader("a: b"), Chart: source.ChartOptions{ValueFiles: []string{"-"}, SetFile: []string{"key=-"}}}, want: "standard input is named more than once"},
		{options: set("password=a,hunter2"), want: "error[invalid-values] --set password=: cannot be read"},
		{options: source.Options{Chart: source.ChartOptions{Version: "2.x"}}, want: "is version 1.0.0, and 2.x was asked for"},
	} {
		t.Run(c.want, func(t *testing.T) {
			inFolder(t, echoChart+c.files)
			lacks(t, refused(t, c.want, c.options, "app"), "hunter2")
		})
	}
}

func TestTemplatesAreReadAsHelmReadsThem(t *testing.T) {
	hook := func(name, phases string) string {
		return "---\n{apiVersion: v1, kind: Pod, metadata: {name: " + name + ", annotations: {helm.sh/hook: \"" + phases + "\"}}}\n"
	}
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+`
-- app/templates/a.yaml --
  `+configMap("twice", "a: first", "a: last")+`---
{{- "" -}}
`+configMap("glued")+`
-- app/templates/hooks.yaml --
`+hook("test", "test")+hook("old-test", "test-success")+hook("before", "pre-install")+hook("both", "test, post-install"))
	b, said := attempt(t, source.Options{}, "app")
	equal(t, said, `warning[duplicate-key] app/templates/a.yaml: the key "a" is given twice, first on line 6 (line 7 of the rendered text) []`+"\n")
	equal(t, names(b), "before both glued twice")
	equal(t, field(t, b, "twice", ".data.a"), "last")
}

func when(api, text string) string {
	return `{{ if .Capabilities.APIVersions.Has "` + api + `" }}` + "\n" + text + "{{ end }}\n"
}

func TestCapabilitiesHoldTheBundlesOwnKinds(t *testing.T) {
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+`
-- app/crds/widget.yaml --
`+crd("Widget")+`
-- app/templates/gadget.yaml --
`+when("example.com/v1/Widget", crd("Gadget"))+`
-- app/templates/uses.yaml --
{{ if not (.Capabilities.APIVersions.Has "example.com/v1/Gadget") }}{{ fail "install Gadget first" }}{{ end }}
`+when("example.com/v1/Gizmo", configMap("gizmo")+"---\n")+when("example.com/v1/Doodad", configMap("doodad")+"---\n")+when("example.com/v2", configMap("never"))+`
-- gizmo.yaml --
`+crd("Gizmo")+`
-- later/Chart.yaml --
`+chartFile("later", "1.0.0")+`
-- later/templates/a.yaml --
`+crd("Doodad"))
	equal(t, names(load(t, source.Options{}, "app")), "gadgets.example.com widgets.example.com")
	equal(t, names(load(t, source.Options{}, "app", "later", "gizmo.yaml")), "doodad doodads.example.com gadgets.example.com gizmo gizmos.example.com widgets.example.com")
	write(t, "app/templates/gadget.yaml", "")
	refused(t, "install Gadget first", source.Options{}, "app")
}

func TestAChartThatIsNotRepeatableRepeats(t *testing.T) {
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+`dependencies: [{name: db, version: 1.0.0, alias: one}, {name: db, version: 1.0.0, alias: two}]
-- app/values.yaml --
text: "{{ randAlpha 20 }}"
map: {a: 1, b: 2, c: 3, d: 4, e: 5, f: 6, g: 7, h: 8, i: 9}
-- app/templates/_helpers.tpl --
{{ define "password" }}{{ randAlphaNum 20 }}{{ end }}
-- app/templates/a.yaml --
{{- $ca := genCAWithKey "ca" 30 (genPrivateKey "ecdsa") }}
{{- $leaf := genSignedCertWithKey "leaf" nil (list "a") 30 $ca (genPrivateKey "ecdsa") }}
`+configMap("a", `cert: {{ b64enc $leaf.Cert }}`, `now: now {{ now }} {{ (now).Year }}`, `id: {{ uuidv4 }} {{ randInt 0 1000000 }} {{ tpl .Values.text . }}`,
		`order: {{ keys .Values.map | join "" }} {{ values .Values.map | join "" }}`, `first: {{ include "password" . }}`, `second: {{ include "password" . }}`,
		`release: "{{ .Release.Revision }}"`)+`
-- app/charts/db/Chart.yaml --
`+chartFile("db", "1.0.0")+`
-- app/charts/db/templates/a.yaml --
`+configMap("{{ .Chart.Name }}", `password: {{ randAlpha 20 }}`))
	first := load(t, source.Options{}, "app")
	second := load(t, after(first, 1, source.Options{}), "app")
	equal(t, content(t, second), content(t, first))
	equal(t, string(second.Memo), string(first.Memo))
	equal(t, field(t, first, "a", ".data.release"), "1")
	differ := func(a, b string) {
		t.Helper()
		if a == b {
			t.Errorf("both are %q", a)
		}
	}
	differ(field(t, first, "a", ".data.first"), field(t, first, "a", ".data.second"))
	differ(field(t, first, "one", ".data.password"), field(t, first, "two", ".data.password"))
	differ(field(t, first, "a", ".data.first"), field(t, load(t, source.Options{}, "app"), "a", ".data.first"))

	upgraded := load(t, after(second, 1, set("size=2")), "app")
	equal(t, field(t, upgraded, "a", ".data.release"), "2")
	differ(field(t, upgraded, "a", ".data.cert"), field(t, first, "a", ".data.cert"))
	equal(t, content(t, load(t, after(upgraded, 2, set("size=2")), "app")), content(t, upgraded))
}
