package source_test

import (
	"testing"

	"dunnage.dev/dunnage/source"
)

func TestFieldsThatAnUpgradeOmitsAreHandedOverOnceSomeoneWantsThem(t *testing.T) {
	options, c := inCluster(t)
	inFolder(t, oneTemplate(`{apiVersion: v1, kind: ConfigMap, metadata: {name: gate}, data: {size: large{{ if .Release.IsInstall }}, mode: open{{ end }} }}`))
	first := load(t, options, "app")
	create(c, options.Namespace, first.Objects...)
	again := load(t, after(first, 1, options), "app")
	equal(t, content(t, again)+string(again.Memo), content(t, first)+string(first.Memo))

	closed := find(t, first, "gate")
	closed.Unstructured = closed.DeepCopy()
	closed.Object["data"].(map[string]any)["mode"] = "closed"
	create(c, options.Namespace, closed)
	upgraded, said := attempt(t, after(first, 1, options), "app")
	mentions(t, said, "warning[first-upgrade]")
	equal(t, field(t, upgraded, "gate", ".data"), `{"size":"large"}`)
}

func TestReadingAPasswordBackRestartsNothing(t *testing.T) {
	options, c := inCluster(t)
	inFolder(t, oneTemplate(`{{- define "login" }}{{ with lookup "v1" "Secret" .Release.Namespace "login" }}{{ .data.key }}
{{- else }}{{ randAlpha 21 | b64enc | quote }}{{ end }}{{ end }}
{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {key: {{ include "login" . }} }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations: {sum: a{{ include "login" . | sha256sum }}, note: {{ .Values.note | default "first" }} }
    spec: {containers: [{name: web, image: web, envFrom: [{secretRef: {name: login}}]}]}`))
	const sum, note = ".spec.template.metadata.annotations.sum", ".spec.template.metadata.annotations.note"
	first := load(t, options, "app")
	create(c, options.Namespace, first.Objects...)
	again := load(t, after(first, 1, options), "app")
	equal(t, content(t, again)+string(again.Memo), content(t, first)+string(first.Memo))

	adopting := options
	adopting.Adopt, adopting.Chart = true, source.ChartOptions{Set: []string{"note=second"}}
	adopted := load(t, adopting, "app")
	equal(t, field(t, adopted, "web", sum)+" "+field(t, adopted, "web", note), field(t, first, "web", sum)+" second")

	rotated := find(t, first, "login")
	rotated.Unstructured = rotated.DeepCopy()
	rotated.Object["data"] = map[string]any{"key": "cm90YXRlZA=="}
	create(c, options.Namespace, rotated)
	if field(t, load(t, after(first, 1, options), "app"), "web", sum) == field(t, first, "web", sum) {
		t.Error("a new password does not restart the workload")
	}
}
