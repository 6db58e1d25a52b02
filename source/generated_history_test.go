package source_test

import (
	"context"
	"iter"
	"regexp"
	"strings"
	"testing"

	"dunnage.dev/dunnage"
	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/source"
)

const newPassword = "x{{ randAlpha 20 }}"

func TestAReplacedTenantLeavesNoPasswordBehind(t *testing.T) {
	const helper = `{{ define "password" }}` + newPassword + "{{ end }}"
	inFile := func(lines string) string {
		return secret("s", "file: |{{ range .Values.tenants }}"+strings.ReplaceAll("\n"+lines, "\n", "\n    ")+"{{ end }}")
	}
	for name, template := range map[string]string{
		"a Secret each":      "{{ range .Values.tenants }}\n" + secret("{{ . }}", "p: "+newPassword) + "{{ end }}",
		"through a helper":   helper + "{{ range .Values.tenants }}\n" + secret("{{ . }}", `p: {{ include "password" $ }}`) + "{{ end }}",
		"a key each":         secret("s", "{{- range $i, $name := .Values.tenants }}", "{{ $name }}: "+newPassword, "{{- end }}"),
		"a line each":        inFile("{{ . }}: {{ randAlpha 20 }}"),
		"the password first": inFile("- password: {{ randAlpha 20 }}\n  name: {{ . }}"),
		"a hash each":        inFile("{{ htpasswd . (randAlpha 20) }}"),
	} {
		t.Run(name, func(t *testing.T) {
			chartOf(t, template)
			alone := load(t, set("tenants={al}"), "app")
			al := longestWord(t, alone)
			lacks(t, content(t, load(t, after(alone, 1, set("tenants={ev}")), "app")), al)

			both := load(t, after(alone, 1, set("tenants={bo,al}")), "app")
			equal(t, strings.Count(content(t, both), al), 1)
			bo := longestWord(t, load(t, after(both, 2, set("tenants={bo}")), "app"))
			equal(t, strings.Count(content(t, both), bo), 1)
			swapped := content(t, load(t, after(both, 2, set("tenants={bo,ev}")), "app"))
			lacks(t, swapped, al)
			equal(t, strings.Count(swapped, bo), 1)
		})
	}
}

// longestWord returns the one password or hash of a bundle.
func longestWord(t *testing.T, b *bundle.Bundle) (longest string) {
	for word := range strings.FieldsFuncSeq(content(t, b), func(r rune) bool { return strings.ContainsRune(`":\ `, r) }) {
		if len(word) > len(longest) {
			longest = word
		}
	}
	return longest
}

func TestANewChartRenamesOnlyWithinATenant(t *testing.T) {
	loop := func(key string) string {
		return "{{ range .Values.tenants }}\n" + secret("{{ . }}", key+": "+newPassword) + "{{ end }}"
	}
	chartOf(t, "# The first version.\n"+loop("p"))
	first := load(t, set("tenants={a,b}"), "app")
	write(t, "app/templates/a.yaml", loop("renamed"))
	next := load(t, after(first, 1, set("tenants={c,b}")), "app")
	lacks(t, content(t, next), field(t, first, "a", ".stringData.p"))
	equal(t, field(t, next, "b", ".stringData.renamed"), field(t, first, "b", ".stringData.p"))
}

func TestRenamedSecretsOfALoopKeepTheirValues(t *testing.T) {
	chartOf(t, "{{ range $name, $_ := .Values.tenants }}\n"+secret("{{ $.Values.host }}-{{ $name }}", "p: "+newPassword)+"{{ end }}")
	first := load(t, set("tenants.b.size=1,tenants.c.size=1"), "app")
	next := load(t, after(first, 1, set("host=new,tenants.a.size=1,tenants.b.size=2,tenants.c.size=1")), "app")
	lacks(t, content(t, first), field(t, next, "new-a", ".stringData.p"))
	for _, name := range []string{"b", "c"} {
		equal(t, field(t, next, "new-"+name, ".stringData.p"), field(t, first, "db-"+name, ".stringData.p"))
	}
}

func TestAKeyOfAnotherBranchIsNoRename(t *testing.T) {
	const helper, include = `{{ define "password" }}` + newPassword + "{{ end }}", `p: {{ include "password" . }}`
	for _, branches := range [][2]string{
		{secret("s", "cache: "+newPassword), secret("s", "mail: "+newPassword)},
		{secret("s", "cache: "+newPassword), secret("s", "mail: "+newPassword, "api: "+newPassword)},
		{secret("cache", include), secret("mail", include)},
	} {
		chartOf(t, helper+"{{ if .Values.cache }}\n"+branches[0]+"{{ else }}\n"+branches[1]+"{{ end }}")
		first := load(t, set("cache=true"), "app")
		lacks(t, content(t, load(t, after(first, 1, set("cache=false")), "app")), longestWord(t, first))
	}
}

func TestAMemoWithoutPlacesStillServes(t *testing.T) {
	chartOf(t, secret("{{ .Values.host }}", "p: "+newPassword))
	first := load(t, source.Options{}, "app")
	first.Memo = regexp.MustCompile(`,"places":.*"templates":"\w+"`).ReplaceAll(first.Memo, nil) // As release 0.1.0 wrote it.
	lacks(t, string(first.Memo), "places")
	equal(t, string(load(t, after(first, 1, source.Options{}), "app").Memo), string(first.Memo))
	equal(t, field(t, load(t, after(first, 1, set("host=new")), "app"), "new", ".stringData.p"), field(t, first, "db", ".stringData.p"))
}

func TestMarkedBlocksRenderAsBefore(t *testing.T) {
	chartOf(t, secret("s", "p: "+newPassword, `text: "
  {{- /* {{ if }} " */ -}}
  {{- range $i, $n := list 1 2 3 4 nil -}} {{- if eq $i 1 }}{{ with $n }}{{ continue }}{{ end }}
  {{- else if eq $i 3 -}} {{- break -}} {{- else -}}   {{ $n }}{{ print "}} {{ end }}" '}' | len }} {{ end -}} , {{- end }}
  {{- range list }}{{else}}{{block "b" .}}{{with .No}}{{else with 7}}{{.}}{{end}}{{end}}{{end}}"`))
	equal(t, field(t, load(t, source.Options{}, "app"), "s", ".stringData.text"), "115 ,315 ,7")
}

// history counts how often it is read.
type history struct {
	bundles []*bundle.Bundle
	reads   int
}

func (h *history) Bundles(context.Context) iter.Seq2[*bundle.Bundle, error] {
	h.reads++
	return func(yield func(*bundle.Bundle, error) bool) {
		for _, b := range h.bundles {
			if !yield(b, nil) {
				return
			}
		}
	}
}

// run loads the chart as the release's next revision.
func (h *history) run(t *testing.T, options source.Options) *bundle.Bundle {
	t.Helper()
	all := h.bundles
	if len(all) > 0 {
		h.bundles = all[1:]
		options.Previous = &bundle.Previous{Revision: len(all), Bundle: all[0], Earlier: h}
	}
	b := load(t, options, "app")
	h.bundles = append([]*bundle.Bundle{b}, all...)
	return b
}

func TestAKeyThatComesBackHasItsValue(t *testing.T) {
	optional := func(text string) string { return "{{ if .Values.db }}" + text + "{{ end }}" }
	for name, template := range map[string]string{
		"a key":         secret("s", "other: "+newPassword, optional("p: "+newPassword)),
		"a Secret":      secret("other", "a: b") + optional("\n"+secret("s", "p: "+newPassword)),
		"a digest":      secret("s", "a: b", optional("p: x{{ randAlpha 20 | sha256sum }}")),
		"a file's line": secret("s", "p: |", "  host: db", optional("  password: {{ randAlpha 20 }}")),
	} {
		t.Run(name, func(t *testing.T) {
			chartOf(t, template)
			h := &history{}
			first := h.run(t, set("db=true"))
			h.run(t, set("db=true,other=1"))
			h.run(t, set("db=false,other=1"))
			equal(t, h.reads, 0)
			equal(t, content(t, h.run(t, set("db=true,other=1"))), content(t, first))

			h.run(t, set("db=false,other=1"))
			anew := set("db=true,other=1")
			anew.Chart.Regenerate = []string{"s/p"}
			regenerated := h.run(t, anew)
			lacks(t, content(t, regenerated), strings.TrimSpace(strings.TrimPrefix(field(t, first, "s", ".stringData.p"), "host: db")))
			h.run(t, set("db=false,other=1"))
			equal(t, content(t, h.run(t, set("db=true,other=1"))), content(t, regenerated))
		})
	}
}

func TestARegeneratedValueDoesNotReturnWithItsCopy(t *testing.T) {
	options, c := inCluster(t)
	chartOf(t, "{{ $p := randAlpha 20 }}\n"+secret("s", "p: {{ $p }}")+"{{ if .Values.copy }}\n"+secret("copy", "p: {{ $p }}")+"{{ end }}")
	h := &history{}
	options.Chart.Set = []string{"copy=true"}
	create(c, options.Namespace, h.run(t, options).Objects...)
	options.Chart = source.ChartOptions{Set: []string{"copy=false"}, Regenerate: []string{"s"}}
	want := field(t, h.run(t, options), "s", ".stringData.p")
	options.Chart = source.ChartOptions{Set: []string{"copy=true"}}
	equal(t, field(t, h.run(t, options), "copy", ".stringData.p"), want)
}

func TestAKeyIsFoundAfterARollbackAndInTheCluster(t *testing.T) {
	options, _ := inCluster(t)
	chartOf(t, secret("s", "a: b", "{{ if .Values.db }}p: "+newPassword+"{{ end }}"))
	r := newRelease(t, options)
	without := r.load("app")
	r.apply(without)
	r.options.Chart.Set = []string{"db=true"}
	with := r.load("app")
	r.apply(with)
	equal(t, content(t, load(t, after(without, 1, r.options), "app")), content(t, with)) // Only the live Secret has it.

	_, err := r.client.Rollback(t.Context(), r.name, 1, dunnage.Options{})
	must(t, err)
	equal(t, content(t, r.load("app")), content(t, with))
}

func TestAHashWithoutARecordIsKept(t *testing.T) {
	const draw = "{{ $p := randAlpha 20 }}\n"
	const pods = `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec: {template: {metadata: {annotations: {checksum/secret: x{{ include "app/templates/a.yaml" . | sha256sum }} }}}}
`
	url := secretData("s", `p: {{ printf "db://app:%s@%s" (sha256sum $p) .Values.host | b64enc }}`)
	chartOf(t, draw+url)
	write(t, "app/templates/pods.yaml", pods)
	first := load(t, source.Options{}, "app")
	kept := load(t, after(withoutMemo(first), 1, source.Options{}), "app")
	equal(t, field(t, kept, "s", ".data.p"), field(t, first, "s", ".data.p"))
	equal(t, content(t, load(t, after(kept, 2, set("other=1")), "app")), content(t, kept))
	equal(t, field(t, load(t, after(kept, 2, set("host=x")), "app"), "s", ".data"),
		field(t, load(t, after(first, 1, set("host=x")), "app"), "s", ".data"))
	lacks(t, content(t, load(t, after(kept, 2, regenerating("s/p")), "app")), field(t, first, "s", ".data.p"))

	// The password that belongs to the hash is unknown, so nothing else can be given it.
	for _, elsewhere := range []string{secret("plain", "p: {{ $p }}"), "---\n" + configMap("c", "p: {{ $p }}")} {
		write(t, "app/templates/a.yaml", draw+url+elsewhere)
		for _, last := range []*bundle.Bundle{withoutMemo(first), kept} {
			refused(t, "generated-secret", after(last, 2, source.Options{}), "app")
		}
	}
}
