package source_test

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/plan"
	"dunnage.dev/dunnage/source"
)

const patchable = `
-- app/web.yaml --
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {tier: front}}
spec:
  replicas: 1
  template:
    spec:
      containers:
      - {name: app, image: app, env: [{name: A, value: "1"}, {name: B, value: "on"}], livenessProbe: {httpGet: {port: http}}}
      - {name: proxy, image: proxy}
-- app/rest.yaml --
apiVersion: example.com/v1
kind: Pool
metadata: {name: pool, annotations: {zone: east}}
spec: {members: [{name: a, size: 1}, {name: b, size: 2}], since: "2020-01-01"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: other}
data: {mode: "0755", text: "  a\n\tb\n"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
`

func patchedBy(files ...string) source.Options { return source.Options{PatchFiles: files} }

func inline(target *source.PatchTarget, text string) source.Options {
	return source.Options{Patches: []source.Patch{{Patch: text, Target: target}}}
}

func TestPatchesGiveWhatKustomizeGives(t *testing.T) {
	inFolder(t, patchable+`
-- merge.yaml --
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: null
  template:
    spec:
      containers:
      - {name: app, env: [{name: A, $patch: delete}, {name: C, value: "2"}], livenessProbe: {httpGet: {port: 8080}}}
      - {name: proxy, $patch: delete}
      - {name: logs, image: logs}
---
apiVersion: example.com/v1
kind: Pool
metadata: {name: pool}
spec: {members: [{name: b, size: 3}]}
-- operations.json --
[{"op": "add", "path": "/data/a~1b", "value": "c"}, {"op": "replace", "path": "/metadata/name", "value": "renamed"}]
-- kustomization.yaml --
resources: [app/web.yaml, app/rest.yaml]
`)
	patches := `patches:
- path: merge.yaml
- {path: operations.json, target: {kind: ConfigMap, name: "set.*", namespace: other}}
- {patch: "{kind: Any, metadata: {name: any, labels: {a: b}}}", target: {name: settings}}
- {patch: "{kind: Any, metadata: {name: any, labels: {c: d}}}", target: {labelSelector: "tier in (front)"}}
- {patch: "{kind: Any, metadata: {name: lake}}", target: {annotationSelector: zone=east}, options: {allowNameChange: true}}
- patch: "{$patch: delete, apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}}"
`
	write(t, "kustomization.yaml", read(t, "kustomization.yaml")+patches)
	write(t, "list.yaml", patches)
	write(t, "bare.yaml", strings.TrimPrefix(patches, "patches:\n"))
	write(t, "project/dunnage.yaml", "sources: [../app]\n"+strings.ReplaceAll(patches, "path: ", "path: ../"))
	want := load(t, source.Options{}, ".")
	equal(t, names(want), "lake renamed web")
	sameObjects(t, load(t, patchedBy("list.yaml"), "app"), want)
	sameObjects(t, load(t, patchedBy("bare.yaml"), "app"), want)
	sameObjects(t, load(t, source.Options{}, "project"), want)
}

func TestAPatchLeavesTheRestAsItWas(t *testing.T) {
	inFolder(t, patchable+`
-- app/dns.yaml --
apiVersion: v1
kind: Pod
metadata: {name: dns}
spec: {activeDeadlineSeconds: 9007199254740993, containers: [{name: dns, ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]}]}
-- app/patch.yaml --
kind: Pod
metadata: {name: dns}
spec:
  containers:
  - name: dns
    imag: dns
`)
	options := patchedBy("app/patch.yaml") // It is no manifest, although it is in the folder.
	options.Patches = inline(&source.PatchTarget{Kind: "Pod"}, "[{op: add, path: /spec/hostname, value: ns}]").Patches
	b, before := load(t, options, "app"), load(t, source.Options{}, "app/dns.yaml", "app/rest.yaml", "app/web.yaml")
	equal(t, strings.NewReplacer(`"imag":"dns",`, "", `,"hostname":"ns"`, "").Replace(content(t, b)), content(t, before))
	pod := find(t, b, "dns")
	equal(t, pod.Origin, find(t, before, "dns").Origin)
	equal(t, pod.OriginOf("spec.containers[0].imag"), bundle.Origin{File: "app/patch.yaml", Line: 6})
	equal(t, pod.OriginOf("spec.containers[0].ports").Line, 4)
}

func TestAnObjectWithoutANamespaceIsInTheReleases(t *testing.T) {
	inFolder(t, patchable)
	labelled := func(target *source.PatchTarget, identity string) string {
		options := inline(target, "{"+identity+"labels: {patched: x}}}")
		options.Namespace = "shop"
		b, said := attempt(t, options, "app")
		if b == nil {
			return said[:strings.Index(said, " ")]
		}
		var patched bundle.Bundle
		for _, o := range b.Objects {
			if o.GetLabels()["patched"] != "" {
				patched.Objects = append(patched.Objects, o)
			}
		}
		equal(t, find(t, b, "web").GetNamespace(), "")
		return names(&patched)
	}
	equal(t, labelled(&source.PatchTarget{Namespace: "shop"}, "metadata: {"), "pool web")
	equal(t, labelled(&source.PatchTarget{Namespace: "default"}, "metadata: {"), "error[unmatched-patch]")
	equal(t, labelled(nil, "kind: Deployment, metadata: {name: web, namespace: shop, "), "web")
	equal(t, labelled(nil, "kind: Deployment, metadata: {name: web, namespace: other, "), "error[unmatched-patch]")
	equal(t, labelled(nil, "kind: ConfigMap, metadata: {name: settings, "), "settings")
	write(t, "app/twin.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: third}}")
	equal(t, labelled(nil, "kind: ConfigMap, metadata: {name: settings, "), "error[unmatched-patch]")
}

func TestABadPatchIsNamedWithItsLine(t *testing.T) {
	inFolder(t, patchable)
	web := "- target: {name: web}\n  patch: "
	doubling := strings.Repeat("{op: copy, from: /spec, path: /spec/a},{op: copy, from: /spec, path: /spec/b},", 40)
	for text, want := range map[string]string{
		"# none": "p.yaml: contains no patch",
		"{kind: Pool, metadata: {name: pool}}\n---\n{kind: Pool, metadata: {name: pol}}": "[unmatched-patch] p.yaml:3: the patch matches " +
			"no object: it is for Pool pol [the source has example.com/v1 Pool default/pool]",
		"{apiVersion: example.com/v2, kind: Pool, metadata: {name: pool}}":              "[unmatched-patch] p.yaml:1",
		"- {patch: 'a: b', target: {name: web}}\n- {patch: 'a: b', target: {name: we}}": "[unmatched-patch] p.yaml:2",
		"spec: {password: hunter22}":                       "needs its object's kind and metadata.name",
		"- {op: remove, path: /spec}":                      "p.yaml:1: a JSON patch needs a target",
		"patches:\n- path: a\n  targt: {}":                 "p.yaml:3: patches[0].targt is not a setting",
		"- path: gone.yaml":                                "p.yaml:1: there is no file gone.yaml",
		"- {patch: 'a: b', target: {name: '*'}}":           "regular expressions",
		"- {patch: 'a: b', target: {labelSelector: '=='}}": "labelSelector is not valid",
		"hunter22":             "is neither",
		web + `"a: [hunter22"`: "p.yaml:1: line 1 of the patch",
		web + `"[{op: add, path: spec, value: hunter22}]"`:                                     "operation 1 of the JSON patch needs a path",
		web + `"[{op: add, path: /a/b, value: hunter22}]"`:                                     "add /a/b, fails: the object has no such place",
		web + `"[{op: test, path: /kind, value: hunter22}]"`:                                   "another value",
		web + `"[{op: remove, path: /metadata/name}]"`:                                         "gives an object that is not valid",
		web + `"spec: {template: [hunter22]}"`:                                                 "cannot be merged",
		web + `"[` + doubling + `]"`:                                                           "[limit-exceeded]",
		"- {patch: '$patch: delete', target: {}}":                                              "the patches delete every object",
		"{kind: Pool, metadata: {name: pool}, spec: {members: [{name: a, $patch: delete}]}}":   "leaves in the object",
		"{kind: Pool, metadata: {name: pool}, sops: {mac: 'ENC[AES256_GCM,data:a,type:str]'}}": "[encrypted]",
	} {
		write(t, "p.yaml", text)
		lacks(t, refused(t, want, patchedBy("p.yaml"), "app"), "hunter22")
	}

	old := inline(&source.PatchTarget{Name: "new"}, "a: b")
	old.OptionalPatches = true
	_, said := attempt(t, old, "app")
	mentions(t, said, "warning[unmatched-patch]")
}

func TestThePatchesOfAProjectAreForItsOwnSources(t *testing.T) {
	inFolder(t, "-- beside.yaml --\n"+configMap("beside", "by: none")+"-- inner/a.yaml --\n"+configMap("a", "by: none")+`
-- inner/by.yaml --
data: {by: inner, inner: x}
-- inner/dunnage.yaml --
patches: [{path: by.yaml, target: {kind: ConfigMap}}]
-- dunnage.yaml --
sources: [beside.yaml, inner]
patches: [{patch: "data: {by: outer}", target: {name: a}}]
`)
	b := load(t, source.Options{}, ".")
	equal(t, field(t, b, "a", ".data")+field(t, b, "beside", ".data"), `{"by":"outer","inner":"x"}{"by":"none"}`)

	write(t, "inner/dunnage.yaml", "patches:\n- {path: ../../outside.yaml, target: {}}")
	write(t, "packed.tgz", pack(t, "inner", ""))
	refused(t, "[unsafe-path]", source.Options{}, "packed.tgz")
}

const chartToPatch = `
-- app/Chart.yaml --
{apiVersion: v2, name: app, version: 1.0.0}
-- app/crds/pool.yaml --
{apiVersion: v1, kind: ConfigMap, metadata: {name: static}}
-- app/templates/secret.yaml --
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: "{{ randAlpha 20 }}"}}
-- app/templates/hook.yaml --
{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-install, helm.sh/hook-weight: "2"}}}
-- app/templates/once.yaml --
{{ if not (lookup "v1" "ServiceAccount" .Release.Namespace "once") }}
{apiVersion: v1, kind: ServiceAccount, metadata: {name: once}, imagePullSecrets: [{name: a}]}
{{ end }}
`

func TestAPatchedChartRepeatsAndKeepsItsPasswords(t *testing.T) {
	options, _ := inCluster(t)
	inFolder(t, chartToPatch+`
-- p.yaml --
- {target: {name: once}, patch: "[{op: add, path: /imagePullSecrets/-, value: {name: b}}]"}
- {target: {name: hook}, patch: "[{op: add, path: /metadata/annotations, value: {a: b}}]"}
- {target: {name: db}, patch: "[{op: move, from: /stringData/password, path: /stringData/pass}]"}
`)
	options.PatchFiles = []string{"p.yaml"}
	r := newRelease(t, options)
	first := r.load("app")
	equal(t, field(t, first, "hook", ".metadata.annotations"), `{"a":"b","helm.sh/hook":"pre-install","helm.sh/hook-weight":"2"}`)
	equal(t, find(t, first, "db").ChartFolder, bundle.ChartTemplates)
	equal(t, r.apply(first), plan.Done)
	equal(t, r.apply(r.load("app")), plan.Unchanged)

	write(t, "p.yaml", strings.Replace(read(t, "p.yaml"), "name: b", "name: c", 1))
	r.options.Chart.Set = []string{"size=2"}
	changed := r.load("app")
	equal(t, field(t, changed, "once", ".imagePullSecrets[*].name"), "a c")
	equal(t, r.apply(changed), plan.Done)

	r.options.PatchFiles = nil
	removed := r.load("app")
	equal(t, field(t, removed, "once", ".imagePullSecrets[*].name"), "a")
	equal(t, field(t, removed, "db", ".stringData.password"), field(t, first, "db", ".stringData.pass"))
	equal(t, r.apply(removed), plan.Done)
	equal(t, r.apply(r.load("app")), plan.Unchanged)
}

func TestAPostRendererGetsWhatHelm3WouldGiveIt(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the post-renderer is a shell script")
	}
	inFolder(t, chartToPatch)
	through := func(script string, args ...string) source.Options {
		must(t, os.WriteFile("post", []byte("#!/bin/sh\n"+script), 0o755))
		return source.Options{PostRenderer: append([]string{"./post"}, args...)}
	}
	options := through(`tee seen | sed "$1"; printf '%s\n' --- '{apiVersion: v1, kind: ConfigMap, metadata: {name: added}}'`,
		"s/name: once/name: twice/; s/password:/pass:/")
	first := load(t, options, "app")
	equal(t, names(first), "added db hook static twice")
	equal(t, strings.Count(read(t, "seen"), "\n# Source: app/templates/"), 2)
	equal(t, find(t, first, "db").Origin.File, "app/templates/secret.yaml")
	options.Chart.Set = []string{"size=2"}
	equal(t, content(t, load(t, after(first, 1, options), "app")), content(t, first))

	said := refused(t, "the post-renderer fails: exit status 3", after(first, 1, through("grep password >&2; exit 3")), "app")
	lacks(t, said, field(t, first, "db", ".stringData.pass"))
	refused(t, "prints no objects", through("true"), "app")
	refused(t, "the post-renderer fails", source.Options{PostRenderer: []string{"./absent"}}, "app")
}
