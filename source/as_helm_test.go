package source_test

import (
	"strings"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

// oneTemplate returns the files of a chart "app" with one template.
func oneTemplate(template string) string {
	return "-- app/Chart.yaml --\n" + chartFile("app", "1.0.0") + "-- app/templates/a.yaml --\n" + template + "\n"
}

func mentions(t *testing.T, said string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(said, want) {
			t.Errorf("%q is not in:\n%s", want, said)
		}
	}
}

const madeAtInstall = `
{{ if .Release.IsInstall }}
---
{apiVersion: v1, kind: Secret, metadata: {name: root}, stringData: {password: a{{ randAlpha 20 }} }}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: bootstrap}}
{{ end }}`

func TestARepeatedInstallIsAnUpgradeIfTheChartAsksForOne(t *testing.T) {
	inFolder(t, oneTemplate(configMap("gate", `mode: {{ ternary "closed" "open" .Release.IsUpgrade }}`)+madeAtInstall))
	first := load(t, source.Options{}, "app")
	equal(t, content(t, load(t, after(first, 0, source.Options{}), "app")), content(t, first)) // The install had failed.

	second, said := attempt(t, after(first, 1, source.Options{}), "app")
	mentions(t, said, "warning[first-upgrade]")
	equal(t, names(second)+" "+field(t, second, "gate", ".data.mode"), "bootstrap gate root closed")
	third := load(t, after(second, 2, source.Options{}), "app")
	equal(t, content(t, third)+string(third.Memo), content(t, second)+string(second.Memo))

	changed := load(t, after(third, 2, set("size=2")), "app")
	equal(t, names(changed), "gate root")
	equal(t, field(t, changed, "root", ".stringData.password"), field(t, first, "root", ".stringData.password"))
	again := load(t, after(changed, 3, set("size=2")), "app")
	equal(t, content(t, again)+string(again.Memo), content(t, changed)+string(changed.Memo))
}

func TestARepeatedInstallOtherwiseChangesNothing(t *testing.T) {
	for name, template := range map[string]string{
		"objects of the install": madeAtInstall,
		"a hook":                 `{{ if .Release.IsUpgrade }}{apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {helm.sh/hook: pre-upgrade}}}{{ end }}`,
		"a refusal":              `{{ if .Release.IsUpgrade }}{{ fail "give the password" }}{{ end }}`,
		"a password":             `{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: { {{ if .Release.IsInstall }}key: a{{ randAlpha 9 }}{{ end }} }}`,
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, oneTemplate(configMap("a", `revision: "{{ .Release.Revision }}"`)+"---\n"+template))
			first := load(t, source.Options{}, "app")
			second := load(t, after(first, 1, source.Options{}), "app")
			equal(t, content(t, second)+string(second.Memo), content(t, first)+string(first.Memo))
		})
	}
}

func TestLookupShowsHelmsMarksOnTheObjectsOfARelease(t *testing.T) {
	options, c := inCluster(t)
	inFolder(t, oneTemplate(configMap("own", "a: b"))+`-- app/templates/NOTES.txt --
{{- range append (lookup "v1" "ConfigMap" .Release.Namespace "" | dig "items" list) (lookup "v1" "ConfigMap" .Release.Namespace "own") }}
{{- if has (dig "metadata" "name" "" .) (list "own" "other") }}
{{- .metadata.name }}={{ dig "annotations" "meta.helm.sh/release-name" "" .metadata }},
{{- eq $.Release.Namespace (dig "annotations" "meta.helm.sh/release-namespace" "" .metadata) }},
{{- dig "labels" "app.kubernetes.io/managed-by" "" .metadata }};
{{- end }}{{ end }}
-- dunnage.yaml --
sources: [{location: app, releaseName: inner}]`)
	r := newRelease(t, options)
	equal(t, r.apply(r.load(".")), plan.Done)
	c.Apply(sandboxtest.Ref("v1", "ConfigMap", options.Namespace, "other"))
	equal(t, r.load(".").Notes, "other=,false,;own=inner,true,Helm;own=inner,true,Helm;\n")
}

func TestNullsInValues(t *testing.T) {
	files := oneTemplate(configMap("a", "values: {{ toJson .Values | squote }}")) + `
-- app/values.yaml --
{size: null, db: {user: null}}
-- app/charts/db/Chart.yaml --
` + chartFile("db", "1.0.0") + `
-- app/charts/db/values.yaml --
{user: 1000, group: 2000}
`
	inFolder(t, files)
	equal(t, field(t, load(t, source.Options{}, "app"), "a", ".data.values"), `{"db":{"global":{},"group":2000}}`)

	// Only Helm 3, which keeps the null, finds the key that this schema requires.
	write(t, "app/values.schema.json", `{"required": ["size"]}`)
	equal(t, field(t, load(t, source.Options{}, "app"), "a", ".data.values"), `{"db":{"global":{},"group":2000},"size":null}`)
	refused(t, "missing property 'size'", set("size=null"), "app")

	// Only Helm 4, which drops it, finds nothing of the wrong type.
	write(t, "app/values.schema.json", `{"properties": {"size": {"type": "number"}}}`)
	load(t, source.Options{}, "app")
}

const entriesTwice = `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      imagePullSecrets: [{name: registry}, {name: registry}]
      hostAliases: [{ip: 127.0.0.2, hostnames: [a]}, {ip: 127.0.0.2, hostnames: [b]}]
      containers:
      - name: main
        image: example.com/web:1
        readinessProbe: {httpGet: {port: http}}
        ports: [{name: http, containerPort: 8080}, {name: metrics, containerPort: 8080, protocol: TCP}, {containerPort: 8080, protocol: UDP}]
        env:
        - {name: OPTS, value: hunter2}
        - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        - {name: OPTS, value: "$(OPTS) -v $$(OPTS)"}
        - {name: NODE, value: "$(NODE).local"}
`

func TestTheLastEntryOfAKeyedListWins(t *testing.T) {
	options, _ := inCluster(t)
	inFolder(t, oneTemplate(entriesTwice))
	b, said := attempt(t, options, "app")
	equal(t, strings.Count(said, "warning[duplicate-key]"), 5)
	lacks(t, said, "hunter2")
	pod := func(path string) string { return field(t, b, "Deployment/web", ".spec.template.spec"+path) }
	alias := pod(".containers[0].env[0].name")
	equal(t, pod(".containers[0].env[*].name"), alias+" OPTS NODE")
	equal(t, pod(".containers[0].env[*].value"), "hunter2 -v $$(OPTS) $("+alias+").local")
	equal(t, pod(".containers[0].ports[*].protocol")+" "+pod(".containers[0].readinessProbe.httpGet.port"), "TCP UDP 8080")
	equal(t, pod(".hostAliases[*].hostnames[*]"), "a b")
	equal(t, field(t, b, "Service/web", ".spec.ports[0].targetPort"), "8080")
	r := newRelease(t, options)
	equal(t, r.apply(b), plan.Done)
	equal(t, r.apply(b), plan.Unchanged)
}

func TestTheLastKeyOfAManifestWins(t *testing.T) {
	inFolder(t, "-- a.yaml --\n"+configMap("a", "key: first", "key: last")+"kind: ConfigMap\n-- own/dunnage.yaml --\nsources: [a]\nsources: [b]")
	b, said := attempt(t, source.Options{}, "a.yaml")
	equal(t, strings.Count(said, "warning[duplicate-key]"), 2)
	equal(t, field(t, b, "a", ".data.key"), "last")
	refused(t, "error[duplicate-key]", source.Options{}, "own")
}

func TestAChartThatGivesAnObjectInTwoForms(t *testing.T) {
	account := func(metadata string) string {
		return "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: runner, " + metadata + "}}\n"
	}
	inFolder(t, oneTemplate(configMap("a", "key: first")+"---\n"+configMap("a", "key: last")+account("")+account("annotations: {helm.sh/hook: pre-install}"))+
		"-- app/crds/a.yaml --\n"+crd("Widget")+"-- app/charts/db/Chart.yaml --\n"+chartFile("db", "1.0.0")+
		"-- app/charts/db/crds/a.yaml --\n"+strings.Replace(crd("Widget"), "name: v1,", "name: v1alpha1,", 1))
	b, said := attempt(t, source.Options{}, "app")
	equal(t, strings.Count(said, "warning[duplicate]"), 3)
	equal(t, names(b), "a runner widgets.example.com")
	equal(t, field(t, b, "a", ".data.key")+" "+field(t, b, "widgets.example.com", ".spec.versions[0].name"), "last v1")
	equal(t, field(t, b, "runner", ".metadata.annotations"), "")
}

func TestAMisplacedFieldOfAChartIsLeftOut(t *testing.T) {
	options, _ := inCluster(t)
	inFolder(t, oneTemplate(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80, targetPort: 81, type: ClusterIP}]}}`))
	b, said := attempt(t, options, "app")
	mentions(t, said, "warning[field-dropped] app/templates/a.yaml: spec.ports[0].type is not")
	equal(t, newRelease(t, options).apply(b), plan.Done)

	options.KubeVersion = "1.99.0" // Such a cluster may know the field.
	equal(t, field(t, load(t, options, "app"), "web", ".spec.ports[0].type"), "ClusterIP")
}

func TestWhatOLMWouldDropIsLeftOut(t *testing.T) {
	inFolder(t, strings.NewReplacer(
		"image: op,", "image: op, securityContext: {fsGroup: 1, runAsUser: 2},",
		"      - name: manager\n", "      - name: manager\n        replicas: 2\n",
	).Replace(operatorFiles("")))
	b, said := attempt(t, source.Options{}, "op")
	mentions(t, said, "warning[field-dropped] op/manifests/csv.yaml:", "containers[0].securityContext.fsGroup is not", "deployments[0].replicas is not")
	equal(t, field(t, b, "Deployment/manager", ".spec.template.spec.containers[0].securityContext"), `{"runAsUser":2}`)
}

func TestAProjectsExtensionMayHaveAnyCase(t *testing.T) {
	inFolder(t, "-- own/dunnage.YAML --\nignoreFields: [{kind: ConfigMap, fields: [data]}]\n-- own/a.yaml --\n"+configMap("a"))
	for _, location := range []string{"own", "own/dunnage.YAML"} {
		equal(t, field(t, load(t, source.Options{}, location), "a", ".metadata.annotations.*"), "data")
	}
}

func TestAMisspeltSettingIsOfferedTheKeysOfItsLevel(t *testing.T) {
	inFolder(t, "")
	for text, want := range map[string]string{
		"source: []":                          "at the top are sources, runtimeKinds, readiness, ignoreFields, patches;",
		"sources: [{location: a, value: {}}]": "of sources are location, repo, version,",
		"ignoreFields: [{field: a}]":          "of ignoreFields are group, kind, namespace, name, fields;",
	} {
		write(t, "dunnage.yaml", text)
		_, findings, err := source.Load(t.Context(), []string{"."}, source.Options{})
		must(t, err)
		mentions(t, findings[0].Hint, want)
	}
}

func TestAnUntidyChartInstallsAndRollsBack(t *testing.T) {
	options, _ := inCluster(t)
	hook := func(value string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}, data: {a: " + value + "}}\n"
	}
	inFolder(t, oneTemplate(`{apiVersion: v1, kind: ConfigMap, type: Opaque, data: {size: "{{ .Values.size }}"}, {{ .Values.stray }}
  metadata: {name: a, label: {}, finalizers: [kubernetes.io/pv-protection, kubernetes.io/pv-protection],
    annotations: {argocd.argoproj.io/sync-wave: early}}}
`+hook("first")+hook("last")))
	r := newRelease(t, options)
	apply := func(values string) plan.Outcome {
		var err error
		options.Previous, err = r.client.Previous(t.Context(), r.name)
		must(t, err)
		options.Chart.Set = []string{values}
		b, _ := attempt(t, options, "app")
		equal(t, field(t, b, "hook", ".data.a"), "last")
		return r.apply(b)
	}
	equal(t, apply("size=1"), plan.Done)
	equal(t, apply("size=2"), plan.Done)
	equal(t, apply(`size=3,stray=password: a\,`), plan.Done)
	result, err := r.client.Rollback(t.Context(), r.name, 1, dunnage.Options{})
	must(t, err)
	equal(t, result.Outcome, plan.Done)
}
