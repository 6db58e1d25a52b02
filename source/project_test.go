package source_test

import (
	"fmt"
	"path"
	"testing"

	"dunnage.dev/dunnage/source"
)

func TestProjectNamesSeveralSources(t *testing.T) {
	inFolder(t, operatorFiles("")+"-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+"-- app/templates/a.yaml --\n"+
		configMap("{{ .Release.Name }}", `a: "{{ .Values.size }} {{ .Values.colour }}"`, "password: {{ randAlpha 20 }}")+`
-- deploy/values.yaml --
{size: 1, colour: red}
-- deploy/extra.yaml --
`+configMap("extra")+`
-- deploy/dunnage.yaml --
sources:
- extra.yaml
- {location: ../app, valueFiles: [values.yaml], values: {size: 2}}
- {location: ../app, releaseName: second, values: {size: 3}}
- {location: ../op, watchNamespaces: [team]}
runtimeKinds:
- {group: example.com, kind: Plan}
ignoreFields:
- {kind: Deployment, fields: [spec.replicas]}
- {group: apps, kind: Deployment, name: manager, fields: ["metadata.labels[example.com/a]"]}
`)
	options := source.Options{Release: "shop"}
	b := load(t, options, "deploy")
	equal(t, field(t, b, "shop", ".data.a")+"|"+field(t, b, "second", ".data.a"), "2 red|3 ")
	equal(t, field(t, b, "Deployment/manager", `.metadata.annotations.dunnage\.dev/ignore-fields`), "spec.replicas,metadata.labels[example.com/a]")
	equal(t, field(t, b, "extra", ".metadata.annotations"), "")
	equal(t, refs(b, "Role"), "default/op:default:manager team/op:default:manager")
	equal(t, fmt.Sprint(b.RuntimeKinds, b.Sources), "[Later.example.com Report.api.example.com Plan.example.com] [{deploy }]")
	equal(t, content(t, load(t, after(b, 1, options), "deploy/dunnage.yaml")), content(t, b))
	refused(t, "exactly one chart among the sources, and there are 2", set("a=b"), "deploy")
}

func TestProjectWithoutSourcesStandsForItsFolder(t *testing.T) {
	const project = "ignoreFields: [{kind: Absent, fields: [spec]}]\n"
	inFolder(t, echoChart+"-- app/dunnage.yaml --\n"+project+"-- plain/a.yaml --\n"+configMap("a")+"-- plain/dunnage.yaml --\n"+project)
	for _, dir := range []string{"app", "plain", "plain/"} {
		b, said := attempt(t, source.Options{}, dir)
		equal(t, said, "warning[invalid-source] "+path.Clean(dir)+"/dunnage.yaml:1: the rule matches no object of the bundle []\n")
		equal(t, names(b), "a")
	}
}

func TestBadProjects(t *testing.T) {
	inFolder(t, "-- a.yaml --\n"+configMap("a")+"-- inner/dunnage.yaml --\nsources: [.., ..]")
	for text, want := range map[string]string{
		"sources:\n- location: a.yaml\n  valuesFile: v.yaml":   "dunnage.yaml:3: sources[0].valuesFile is not a setting",
		"sources:\n- location: a.yaml\n  version: 1.10":        "dunnage.yaml:3: the version is not text",
		"sources:\n- {location: a.yaml, values: {a: b}}":       "dunnage.yaml:2: a.yaml does not take these settings",
		"sources:\n- a.yaml\n- absent.yaml":                    "dunnage.yaml:3: read source: open absent.yaml",
		"sources: a.yaml":                                      "wrong type",
		`sources: ["-"]`:                                       "cannot be standard input",
		"sources: [inner]":                                     "error[limit-exceeded]",
		"runtimeKinds:\n- {group: example.com/v1, kind: Plan}": "dunnage.yaml:2: a kind needs",
		"ignoreFields:\n- {kind: A, fields: [/spec/replicas]}": "is not a path",
		"sources: [a.yaml]\n---\nsources: []":                  "contains 2 documents",
	} {
		write(t, "dunnage.yaml", text)
		refused(t, want, source.Options{}, ".")
	}
}
