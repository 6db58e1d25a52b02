package source_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

// loadWith loads the chart "app" for the release's next run, and returns what was said too.
func (r *release) loadWith(t *testing.T, values ...string) (*bundle.Bundle, string) {
	t.Helper()
	var err error
	r.options.Previous, err = r.client.Previous(t.Context(), r.name)
	must(t, err)
	r.options.Chart = source.ChartOptions{Set: values, ResetValues: true}
	return attempt(t, r.options, "app")
}

func (r *release) applyWith(t *testing.T, want plan.Outcome, values ...string) string {
	t.Helper()
	b, said := r.loadWith(t, values...)
	if b == nil {
		t.Fatalf("the chart does not load:\n%s", said)
	}
	equal(t, r.apply(b), want)
	return said
}

func TestAChartWithoutObjectsInstallsButPrunesNothing(t *testing.T) {
	options, _ := inCluster(t)
	inFolder(t, oneTemplate("{{ if .Values.enabled }}\n"+configMap("a", "a: b")+"{{ end }}")+"-- plain.yaml --\n"+configMap("plain", "a: b"))
	r := newRelease(t, options)
	mentions(t, r.applyWith(t, plan.Done), "warning[empty-source] app:")
	r.applyWith(t, plan.Unchanged)
	r.applyWith(t, plan.Done, "size=2")
	r.applyWith(t, plan.Done, "enabled=true")
	_, said := r.loadWith(t)
	mentions(t, said, "error[empty-source] app:")

	result, err := r.client.Rollback(t.Context(), r.name, 1, dunnage.Options{})
	must(t, err)
	equal(t, result.Outcome, plan.Done)
	equal(t, r.apply(r.load("plain.yaml")), plan.Done)
	r.applyWith(t, plan.Refused) // It would prune the object of the other source.
}

func TestAKeyBesideTheDataIsRefusedOnlyIfItsValueWouldBeLost(t *testing.T) {
	options, _ := inCluster(t)
	inFolder(t, oneTemplate(`apiVersion: v1
kind: Secret
metadata: {name: login}
stray: hunter2
{{ .Values.section | default "stringData" }}:
  user: admin
{{ if not .Values.slipped }}  {{ end }}password: hunter2`))
	r := newRelease(t, options)
	said := r.applyWith(t, plan.Done)
	mentions(t, said, "warning[field-dropped] app/templates/a.yaml: stray is not")
	lacks(t, said, "hunter2")
	r.applyWith(t, plan.Refused, "slipped=true")
	r.applyWith(t, plan.Refused, "section=spec")
}

func TestUnknownFieldsOfAChartsCRDsAndCustomResources(t *testing.T) {
	options, _ := inCluster(t)
	group := options.Namespace + ".example.com"
	definition := strings.NewReplacer("example.com", group, "{type: object}", `{type: object, properties: {spec: {type: object, properties: {
    {{ if not .Values.narrow }}colour: {type: string},{{ end }} size: {type: integer, readOnly: true}}}}}`).Replace(crd("Widget"))
	widget := "---\n{apiVersion: " + group + "/v1, kind: Widget, metadata: {name: %s, label: a}, spec: {size: 1, colour: red, shape: round}}\n"
	inFolder(t, oneTemplate(definition+fmt.Sprintf(widget, "own")))
	r := newRelease(t, options)
	mentions(t, r.applyWith(t, plan.Done), "properties.size.readOnly is not", "spec.shape is not", "metadata.label is not")
	r.applyWith(t, plan.Unchanged)
	r.applyWith(t, plan.Refused, "narrow=true") // The cluster stores the colour.

	write(t, "app/templates/a.yaml", fmt.Sprintf(widget, "guest"))
	options.Release = "guest"
	mentions(t, newRelease(t, options).applyWith(t, plan.Done), "spec.shape is not")

	// Another source brings a CRD that has the field.
	write(t, "crd.yaml", strings.NewReplacer("{{ if not .Values.narrow }}", "shape: {type: string}, ", "{{ end }}", "").Replace(definition))
	b, _ := attempt(t, options, "app", "crd.yaml")
	equal(t, field(t, b, "guest", ".spec.shape"), "round")
}

func TestHookJobsOfOneNameBothRun(t *testing.T) {
	job := func(events, step string) string {
		return "---\n{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: '" + events + "'}}," +
			" spec: {template: {spec: {containers: [{name: " + step + "}]}}}}\n"
	}
	inFolder(t, oneTemplate(job("pre-install", "tables")+job("pre-install,pre-upgrade", "rows")+job("post-install", "report")))
	b, said := attempt(t, source.Options{}, "app")
	equal(t, names(b), "migrate migrate migrate-2")
	equal(t, field(t, b, "migrate-2", ".spec.template.spec.containers[0].name"), "rows")
	equal(t, strings.Count(said, "warning[duplicate]"), 1)
}

func TestTheLastKeyWinsWithOrWithoutQuotes(t *testing.T) {
	inFolder(t, oneTemplate(configMap("a", `8080: first`, `"8080": last`, `"9090": first`, `9090: "8080: last"`, `"true": first`, `on: last`)+
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {a: größe, '1': first, 0x1: last}}"))
	b, said := attempt(t, source.Options{}, "app")
	equal(t, strings.Count(said, "warning[duplicate-key]"), 4)
	equal(t, field(t, b, "a", ".data"), `{"8080":"last","9090":"8080: last","true":"last"}`)
	equal(t, field(t, b, "b", ".data"), `{"1":"last","a":"größe"}`)
}

func TestAReleaseKeepsTheSubchartDefaultsThatItWasInstalledWith(t *testing.T) {
	inFolder(t, oneTemplate(configMap("a", `user: "{{ .Values.db.user }}"`))+"-- app/values.yaml --\ndb: {user: null}\n"+
		"-- app/charts/db/Chart.yaml --\n"+chartFile("db", "1.0.0")+"-- app/charts/db/values.yaml --\nuser: admin\n")
	installed := load(t, source.Options{}, "app")
	equal(t, field(t, installed, "a", ".data.user"), "")
	installed.Memo = bytes.Replace(installed.Memo, []byte(`,"nullsRemove":true`), nil, 1) // As 0.1.0 stored it.

	repeated := load(t, after(installed, 1, source.Options{}), "app")
	equal(t, field(t, repeated, "a", ".data.user"), "admin")
	lacks(t, string(repeated.Memo), "nullsRemove")
	equal(t, field(t, load(t, after(repeated, 1, set("size=2")), "app"), "a", ".data.user"), "")
}
