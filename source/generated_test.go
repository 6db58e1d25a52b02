package source_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/internal/source/fetch"
	"dunnage.dev/dunnage/internal/source/folder"
	"dunnage.dev/dunnage/internal/source/helm"
	"dunnage.dev/dunnage/internal/source/target"
	"dunnage.dev/dunnage/source"
)

func secret(name string, data ...string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: %s\nstringData:\n  %s\n", name, strings.Join(data, "\n  "))
}

func secretData(name string, data ...string) string {
	return strings.Replace(secret(name, data...), "stringData", "data", 1)
}

func chartOf(t *testing.T, template string) {
	inFolder(t, "-- app/Chart.yaml --\n"+chartFile("app", "1.0.0")+"-- app/values.yaml --\nhost: db\n-- app/templates/a.yaml --\n"+template)
}

// nextVersion replaces the chart's template, and moves it so that no call keeps its place.
func nextVersion(t *testing.T, template string) {
	write(t, "app/templates/a.yaml", "")
	write(t, "app/templates/b.yaml", "# The next version.\n"+template)
}

// withoutMemo stands for a run that knows the old objects and nothing else.
func withoutMemo(b *bundle.Bundle) *bundle.Bundle { return &bundle.Bundle{Objects: b.Objects} }

func regenerating(names ...string) source.Options {
	return source.Options{Chart: source.ChartOptions{Regenerate: names}}
}

const webhookChart = `{{ $ca := genCA "ca" 300 }}{{ $cert := genSignedCert "hook" nil (list .Values.host) 30 $ca }}
apiVersion: v1
kind: ConfigMap
metadata: {name: trust}
data: {ca: {{ b64enc $ca.Cert }} }
---
apiVersion: v1
kind: Secret
metadata: {name: s}
data: {cert: {{ b64enc $cert.Cert }}, key: {{ b64enc $cert.Key }} }
`

func TestGeneratedValuesStay(t *testing.T) {
	for name, c := range map[string]struct {
		template string
	}{
		"texts": {template: secretData("s", "a: {{ randAlphaNum 20 | b64enc }}", "b: {{ randAlphaNum 20 | b64enc }}", "c: {{ uuidv4 | b64enc }}",
			"d: {{ randAscii 30 | b64enc }}", "e: {{ randBytes 32 }}", "f: {{ randAlpha 16 | b64enc | b64enc }}")},
		"short": {template: secret("s", `pin: "{{ randNumeric 4 }}"`, `port: "{{ randInt 1000 9999 }}"`,
			"both: x{{ randAlpha 2 }}{{ randAlpha 14 }}")},
		"changed by a function": {template: secret("s", "a: {{ randAlpha 20 | lower }}", `b: x{{ uuidv4 | replace "-" "" }}`,
			"c: {{ print (randAlpha 10) (randNumeric 10) | shuffle }}")},
		"used elsewhere": {template: "{{ $p := randAlpha 20 }}\n" + configMap("c", "url: db://{{ $p }}", "sum: x{{ sha256sum $p }}") +
			secret("s", "p: {{ $p }}")},
		"in a loop": {template: "{{ range list 1 2 3 }}\n" + secret("s{{ . }}", "p: {{ randAlpha 20 }}") + "{{ end }}"},
		"hashes": {template: "{{ $p := randAlpha 20 }}\n" +
			secret("s", "p: {{ $p }}", `auth: {{ htpasswd "admin" $p }}`, `fixed: {{ bcrypt "given" }}`, `sealed: x{{ encryptAES $p "text" }}`)},
		"own key": {template: `{{ $key := genPrivateKey "ecdsa" }}{{ $ca := genCAWithKey "ca" 30 $key }}` + "\n" +
			secret("s", "ca: {{ quote $ca.Cert }}", "file: |\n    key: |{{ nindent 6 $key }}")},
		"a CA whose key is in no Secret": {template: webhookChart},
		"only a digest": {template: secret("s", "a: x{{ randAlpha 20 | sha256sum }}",
			"b: x{{ randAlpha 20 | sha256sum }}")},
		"only a hash": {template: secret("s", `auth: {{ htpasswd "admin" (randAlpha 20) }}`)},
	} {
		t.Run(name, func(t *testing.T) {
			chartOf(t, c.template)
			first := load(t, source.Options{}, "app")
			second := load(t, after(first, 1, set("other=1")), "app")
			equal(t, content(t, second), content(t, first))
			equal(t, string(load(t, after(second, 2, set("other=1")), "app").Memo), string(second.Memo))

			nextVersion(t, c.template)
			equal(t, content(t, load(t, after(second, 2, set("other=1")), "app")), content(t, first))

			forgotten := after(withoutMemo(first), 1, source.Options{})
			recovered := load(t, forgotten, "app")
			equal(t, content(t, recovered), content(t, first))
			equal(t, string(load(t, after(recovered, 2, source.Options{}), "app").Memo), string(recovered.Memo))
			equal(t, content(t, load(t, after(recovered, 2, source.Options{}), "app")), content(t, first))
			equal(t, content(t, load(t, after(recovered, 2, set("other=2")), "app")), content(t, first))
		})
	}
}

func TestGeneratedValuesStayWhileTheirSurroundingsChange(t *testing.T) {
	const password = "{{ randAlphaNum 20 }}"
	file := func(lines ...string) string { return "p: |\n    " + strings.Join(lines, "\n    ") }
	for name, c := range map[string]struct {
		before, after string
		// edit turns the old value of s/p into the new one, which has at least that text.
		edit [2]string
	}{
		"a URL": {secret("s", "p: db://app:"+password+"@one/x"),
			secret("s", "p: db://app:"+password+"@other/x"), [2]string{"@one", "@other"}},
		"a second key": {before: secret("s", "p: x"+password),
			after: secret("s", "p: x"+password, "new: x{{ randAlphaNum 40 }}")},
		"another length": {before: secret("s", "p: {{ randAlpha 20 }}"), after: secret("s", "p: {{ randAlpha 40 }}")},
		"swapped keys":   {before: secret("s", "p: x"+password, "q: x"+password), after: secret("s", "q: x"+password, "p: x"+password)},
		"a file with one more": {
			before: secret("s", file("db:", "  password: "+password, "cache:", "  password: "+password)),
			after:  secret("s", file("queue:", "  password: "+password, "db:", "  password: "+password, "cache:", "  password: "+password)),
		},
		"a value that was given": {before: secret("s", "p: given-by-hand"), after: secret("s", "p: {{ randAlpha 20 }}")},
	} {
		t.Run(name, func(t *testing.T) {
			chartOf(t, c.before)
			first := load(t, source.Options{}, "app")
			want := strings.Replace(field(t, first, "s", ".stringData.p"), c.edit[0], c.edit[1], 1)
			nextVersion(t, c.after)
			for _, last := range []*bundle.Bundle{first, withoutMemo(first)} {
				if got := field(t, load(t, after(last, 1, source.Options{}), "app"), "s", ".stringData.p"); !strings.HasSuffix(got, want) {
					t.Errorf("got %q, want it to end in %q", got, want)
				}
			}
		})
	}
}

func TestARenamedSecretKeepsItsValue(t *testing.T) {
	chartOf(t, secret("{{ .Values.host }}", "p: {{ randAlpha 20 }}"))
	first := load(t, source.Options{}, "app")
	want := field(t, first, "db", ".stringData.p")
	equal(t, field(t, load(t, after(first, 1, set("host=new")), "app"), "new", ".stringData.p"), want)
	write(t, "app/templates/a.yaml", secret("db", "renamed: {{ randAlpha 20 }}"))
	equal(t, field(t, load(t, after(first, 1, source.Options{}), "app"), "db", ".stringData.renamed"), want)

	write(t, "app/templates/a.yaml", secret("db", "one: {{ randAlpha 20 }}", "two: {{ randAlpha 20 }}"))
	lacks(t, refused(t, "a new value for the key one", after(first, 1, source.Options{}), "app"), want)
}

func TestNoTenantGetsAnothersPassword(t *testing.T) {
	chartOf(t, "{{ range .Values.tenants }}\n"+secret("{{ . }}", "p: {{ randAlpha 20 }}")+"{{ end }}")
	first := load(t, set("tenants={b,c}"), "app")
	more := load(t, after(first, 1, set("tenants={a,b,c}")), "app")
	lacks(t, content(t, first), field(t, more, "a", ".stringData.p"))
	fewer := load(t, after(more, 2, set("tenants={c}")), "app")
	equal(t, field(t, fewer, "c", ".stringData.p"), field(t, first, "c", ".stringData.p"))

	swapped := load(t, after(first, 1, set("tenants={d,c}")), "app")
	lacks(t, content(t, first), field(t, swapped, "d", ".stringData.p"))
	equal(t, field(t, swapped, "c", ".stringData.p"), field(t, first, "c", ".stringData.p"))
}

func TestOtherRandomValuesAreDrawnAnew(t *testing.T) {
	chartOf(t, "{{ $suffix := randAlpha 10 | lower }}\n"+configMap("c", "restart: {{ randAlpha 20 }}", "job: {{ $suffix }}")+
		secret("s", "p: {{ randAlpha 20 }}", "at: x{{ (now).UnixNano }}")+secret("job-{{ $suffix }}", "a: b"))
	first := load(t, source.Options{}, "app")
	second := load(t, after(first, 1, set("other=1")), "app")
	equal(t, field(t, second, "s", ".stringData.p"), field(t, first, "s", ".stringData.p"))
	lacks(t, content(t, second), field(t, first, "c", ".data.restart"))
	lacks(t, content(t, second), field(t, first, "c", ".data.job"))
	lacks(t, content(t, second), field(t, first, "s", ".stringData.at"))
}

func TestRegenerate(t *testing.T) {
	chartOf(t, "{{ $p := randAlpha 20 }}\n"+configMap("c", "copy: {{ $p }}")+secret("s", "p: {{ $p }}", "q: {{ randAlpha 20 }}"))
	first := load(t, source.Options{}, "app")
	second := load(t, after(first, 1, regenerating("s/p")), "app")
	lacks(t, content(t, second), field(t, first, "s", ".stringData.p"))
	equal(t, field(t, second, "c", ".data.copy"), field(t, second, "s", ".stringData.p"))
	equal(t, field(t, second, "s", ".stringData.q"), field(t, first, "s", ".stringData.q"))
	equal(t, content(t, load(t, after(second, 2, source.Options{}), "app")), content(t, second))
	for _, all := range []string{"s", "*"} {
		lacks(t, content(t, load(t, after(first, 1, regenerating(all)), "app")), field(t, first, "s", ".stringData.q"))
	}
	refused(t, "no chart generates a value for the Secret s/typo", after(first, 1, regenerating("s/typo")), "app")

	once := helm.Settings{RegenerateOnce: []string{"s"}, Now: time.Now()}
	first = renderAfter(t, &bundle.Bundle{}, helm.Settings{})
	second = renderAfter(t, first, once)
	lacks(t, content(t, second), field(t, first, "s", ".stringData.p"))
	equal(t, content(t, renderAfter(t, second, once)), content(t, second))
}

// renderAfter renders the chart with settings that source.Options does not have.
func renderAfter(t *testing.T, last *bundle.Bundle, s helm.Settings) *bundle.Bundle {
	t.Helper()
	chart, err := helm.Load(t.Context(), folder.Local("app"), &fetch.Fetcher{})
	must(t, err)
	s.Target, s.Memo = &target.Target{Namespace: "default", Previous: bundle.Previous{Revision: 1, Bundle: last}}, last.Memo
	release, err := chart.Release(t.Context(), s)
	must(t, err)
	b, findings, err := release.Render(t.Context(), nil)
	if err != nil || len(findings) > 0 {
		t.Fatal(err, findings)
	}
	return b
}

func TestAKeptCertificateIsStillRenewed(t *testing.T) {
	chartOf(t, webhookChart)
	first := renderAfter(t, &bundle.Bundle{}, helm.Settings{Now: time.Now()})
	recovered := renderAfter(t, withoutMemo(first), helm.Settings{Now: time.Now()})
	for name, c := range map[string]struct {
		last   *bundle.Bundle
		day    int
		values helm.Values
		keepCA bool
	}{
		"due":                              {last: first, day: 25, keepCA: true},
		"due in an upgrade":                {last: first, day: 25, values: helm.Values{"other": true}, keepCA: true},
		"new names":                        {last: first, values: helm.Values{"host": "other"}, keepCA: true},
		"the CA is due":                    {last: first, day: 250},
		"due, and the CA has no key":       {last: recovered, day: 25},
		"new names, and the CA has no key": {last: recovered, values: helm.Values{"host": "other"}},
	} {
		t.Run(name, func(t *testing.T) {
			next := renderAfter(t, c.last, helm.Settings{Now: time.Now().AddDate(0, 0, c.day), Values: c.values})
			lacks(t, content(t, next), field(t, first, "s", ".data.cert"))
			equal(t, field(t, next, "trust", ".data.ca") == field(t, first, "trust", ".data.ca"), c.keepCA)
			ca, err := base64.StdEncoding.DecodeString(field(t, next, "trust", ".data.ca"))
			must(t, err)
			must(t, verify(t, field(t, next, "s", ".data.cert"), string(ca), time.Now()))
		})
	}
}

func TestGeneratedValuesAreTakenFromTheCluster(t *testing.T) {
	options, c := inCluster(t)
	chartOf(t, webhookChart+secret("db", "p: {{ randAlpha 20 }}"))
	first := load(t, options, "app")
	create(c, options.Namespace, first.Objects...)
	equal(t, content(t, load(t, options, "app")), content(t, first))
	equal(t, content(t, load(t, after(&bundle.Bundle{}, 3, options), "app")), content(t, first)) // The stored bundle is lost.

	// A value in the cluster cannot add to the template.
	edited := find(t, first, "db").DeepCopy()
	edited.Object["stringData"] = map[string]any{"p": "a\n  injected: b"}
	create(c, options.Namespace, bundle.Object{Unstructured: edited})
	lacks(t, refused(t, "generated-secret", options, "app"), "injected")
}

func TestADeletedSecretReturnsWithItsValue(t *testing.T) {
	options, c := inCluster(t)
	chartOf(t, `{{ $old := lookup "v1" "Secret" .Release.Namespace "s" | dig "data" "p" "" }}`+"\n"+
		secretData("s", "p: {{ $old | default (randAlpha 20 | b64enc) }}"))
	first := load(t, options, "app")
	create(c, options.Namespace, first.Objects...)
	options.Chart.Set = []string{"other=1"}
	second := load(t, after(first, 1, options), "app")
	c.Delete(sandboxtest.Ref("v1", "Secret", options.Namespace, "s"))
	equal(t, content(t, load(t, after(second, 2, options), "app")), content(t, first))
}

func TestCorpusChartsKeepTheirSecrets(t *testing.T) {
	inCorpus(t)
	for _, c := range []struct{ from, to, values string }{
		{"kyverno/v1.12.0", "kyverno/v1.16.0", "admissionController.createSelfSignedCert=true,cleanupController.createSelfSignedCert=true"},
		{"kube-prometheus-stack/70.0.0", "kube-prometheus-stack/88.5.3", "grafana.adminPassword="},
		{"traefik/chart", "traefik/chart", "hub.token=a,hub.apimanagement.enabled=true"},
	} {
		t.Run(c.to, func(t *testing.T) {
			options := set(c.values)
			options.KubeVersion = "1.34.0"
			first, said := attempt(t, options, c.from)
			if first == nil {
				t.Fatal(said)
			}
			other, _ := attempt(t, options, c.from)
			options.Chart.Set = append(options.Chart.Set, "commonLabels.other=a")
			generated := 0
			for _, last := range []*bundle.Bundle{first, withoutMemo(first)} {
				next, said := attempt(t, after(last, 1, options), c.to)
				if next == nil {
					t.Fatal(said)
				}
				for _, o := range first.Objects {
					name := "Secret/" + o.GetName()
					if o.GetKind() == "Secret" && field(t, first, name, ".data") != field(t, other, name, ".data") {
						equal(t, field(t, next, name, ".data"), field(t, first, name, ".data"))
						generated++
					}
				}
			}
			equal(t, generated > 0, true)
		})
	}
}
