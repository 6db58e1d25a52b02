package source_test

import (
	"strings"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

// release loads and applies as the command does.
type release struct {
	t       *testing.T
	client  *dunnage.Client
	name    plan.Release
	options source.Options
	onEvent func(plan.Event)
}

func newRelease(t *testing.T, options source.Options) *release {
	client, err := dunnage.New(options.Cluster)
	must(t, err)
	return &release{t: t, client: client, name: plan.Release{Namespace: options.Namespace, Name: options.Release}, options: options}
}

func (r *release) load(location string) *bundle.Bundle {
	r.t.Helper()
	var err error
	r.options.Previous, err = r.client.Previous(r.t.Context(), r.name)
	must(r.t, err)
	return load(r.t, r.options, location)
}

func (r *release) apply(b *bundle.Bundle) plan.Outcome {
	r.t.Helper()
	result, err := r.client.Apply(r.t.Context(), r.name, b, dunnage.Options{OnEvent: r.onEvent})
	r.t.Logf("%+v, %v", result, err)
	return result.Outcome
}

func TestWhatAChartMakesOnceIsKept(t *testing.T) {
	options, c := inCluster(t)
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+`
-- app/templates/a.yaml --
{{ if and (not .Values.off) (not (lookup "v1" "ConfigMap" .Release.Namespace "once")) }}
`+configMap("once", "password: a{{ randAlpha 20 }}")+"---\n"+configMap("beside", "a: b")+`{{ end }}
-- app/templates/z.yaml --
{{ $seen := lookup "v1" "ConfigMap" .Release.Namespace "once" }}
`+configMap("z", `revision: "{{ .Release.Revision }}"`))
	r := newRelease(t, options)
	first := r.load("app")
	equal(t, r.apply(first), plan.Done)
	equal(t, r.apply(r.load("app")), plan.Unchanged)

	r.options.Chart.Set = []string{"size=2"}
	equal(t, r.apply(r.load("app")), plan.Done)
	c.Await(sandboxtest.Ref("v1", "ConfigMap", options.Namespace, "once"), "{.data.password}", field(t, first, "once", ".data.password"))
	r.options.Chart.Set = []string{"size=2,off=true"}
	equal(t, names(r.load("app")), "z")

	// What another source ships is not the chart's to keep.
	write(t, "once.yaml", configMap("once"))
	beside := load(t, options, "app", "once.yaml")
	equal(t, names(load(t, after(beside, 1, options), "app", "once.yaml")), "once z")
}

func TestAChartThatRefusesASecondInstallIsUpgraded(t *testing.T) {
	options, _ := inCluster(t)
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+`
-- app/templates/a.yaml --
{{ if and .Release.IsInstall (lookup "v1" "ConfigMap" .Release.Namespace "a") }}{{ fail "it is installed already" }}{{ end }}
`+configMap("a", "password: a{{ randAlpha 20 }}"))
	r := newRelease(t, options)
	first := r.load("app")
	equal(t, r.apply(first), plan.Done)
	equal(t, content(t, r.load("app")), content(t, first))
}

func TestAFailedUpgradeChangesNoPassword(t *testing.T) {
	options, _ := inCluster(t)
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+"-- app/templates/a.yaml --\n"+configMap("a", "password: a{{ randAlpha 20 }}")+`---
{{ if .Values.broken }}
{apiVersion: batch/v1, kind: Job, metadata: {name: hook, annotations: {helm.sh/hook: post-upgrade}},
 spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: a, image: dunnage-crash}]}}}}
{{ end }}`)
	r := newRelease(t, options)
	first := r.load("app")
	equal(t, r.apply(first), plan.Done)
	r.options.Chart.Set = []string{"broken=true"}
	if outcome := r.apply(r.load("app")); outcome == plan.Done || outcome == plan.Refused {
		t.Fatalf("the upgrade is %s", outcome)
	}
	r.options.Chart.Set = nil
	equal(t, content(t, r.load("app")), content(t, first))
}

func TestLineEndingsChangeNoPassword(t *testing.T) {
	files := "-- app/Chart.yaml --\n" + chartFile("app", "1.0.0") + "-- app/README.md --\nText.\n-- app/crds/a.yaml --\n" + crd("Widget") +
		"-- app/templates/a.yaml --\n" + configMap("a", "password: a{{ randAlpha 20 }}")
	inFolder(t, files)
	first := load(t, source.Options{}, "app")
	for _, name := range []string{"app/Chart.yaml", "app/README.md", "app/crds/a.yaml", "app/templates/a.yaml"} {
		write(t, name, strings.ReplaceAll(read(t, name), "\n", "\r\n"))
	}
	second := load(t, after(first, 1, source.Options{}), "app")
	equal(t, content(t, second)+string(second.Memo), content(t, first)+string(first.Memo))
}
