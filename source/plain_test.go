package source_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/source"
)

func TestObjectsComeWithTheirFileAndLine(t *testing.T) {
	inFolder(t, `
-- dir/a.YAML --
# A comment.

---
apiVersion: v1
kind: Service
metadata: {name: a}
spec:
  ports:
  - port: 80
  - name: web
    port: 81
---
---
`+configMap("a")+`
-- dir/deep/b.json --
{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}}

{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}
-- dir/README.md --
Not a manifest: [
-- dir/.hidden/x.yaml --
[
-- again --
`+configMap("a"))
	b := load(t, source.Options{Stdin: strings.NewReader("\n" + configMap("piped"))}, "dir", "again", "-")
	var origins []string
	for _, o := range b.Objects {
		origins = append(origins, o.GetName()+"@"+filepath.ToSlash(o.Origin.String()))
	}
	equal(t, strings.Join(origins, " "), "a@dir/a.YAML:4 a@dir/a.YAML:14 b@dir/deep/b.json:1 c@dir/deep/b.json:3 a@again:1 piped@stdin:2")
	for path, line := range map[string]int{"spec.ports[1].port": 11, `spec.ports[name="web"]`: 10, "spec.absent": 7} {
		equal(t, b.Objects[0].OriginOf(path).Line, line)
	}
	equal(t, fmt.Sprint(b.Sources), "[{dir } {again } {- }]")
	equal(t, len(b.Memo), 0)
}

func TestListsAreFlattened(t *testing.T) {
	inFolder(t, `
-- lists.yaml --
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Secret, metadata: {name: a}}
- apiVersion: v1
  kind: ConfigMapList
  items:
  - metadata: {name: b}
---
{apiVersion: v1, kind: List, items: []}
---
{apiVersion: example.com/v1, kind: AllowList, metadata: {name: c}, items: [one, two]}
`)
	b := load(t, source.Options{}, "lists.yaml")
	equal(t, names(b), "a b c")
	equal(t, find(t, b, "ConfigMap/b").Origin.Line, 8)
	equal(t, field(t, b, "AllowList/c", ".items[1]"), "two")
}

func TestValuesAreThoseThatKubectlReads(t *testing.T) {
	inFolder(t, `
-- a.yaml --
apiVersion: example.com/v1
kind: Widget
metadata: {name: a}
spec:
  enum:
  - =
  - "!="
  base: &base {flag: yes, mode: 0644, big: 9007199254740993, day: 2024-01-02, 1: null}
  merged: {<<: *base, flag: no}
`)
	b := load(t, source.Options{}, "a.yaml")
	equal(t, field(t, b, "a", ".spec.enum"), `["=","!="]`)
	equal(t, field(t, b, "a", ".spec.merged"), `{"1":null,"big":9007199254740993,"day":"2024-01-02","flag":false,"mode":420}`)
}

// savings returns a text as editors save it.
func savings(t *testing.T, text string) map[string]string {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	must(t, err)
	return map[string]string{
		"BOM": "\ufeff" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "UTF-16": utf16,
		"comments": "# Größe: 大\n---\n" + text + "# end\n---\n", "no last newline": strings.TrimSuffix(text, "\n"),
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const files = `
-- plain.yaml --
{apiVersion: v1, kind: Secret, metadata: {name: a}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: b}
data:
  text: |
    привет
    世界
-- values.yaml --
text: |
  привет
  世界
-- chart/Chart.yaml --
apiVersion: v2
name: app
version: 1.0.0
-- chart/values.yaml --
size: 3
-- chart/templates/a.yaml --
apiVersion: v1
kind: ConfigMap
metadata: {name: c}
data: {text: {{ quote .Values.text }}, size: {{ quote .Values.size }}}
-- overlay/kustomization.yaml --
namePrefix: x-
resources: [a.yaml]
-- overlay/a.yaml --
apiVersion: v1
kind: ConfigMap
metadata: {name: d}
data:
  text: |
    привет
-- dunnage.yaml --
sources: [plain.yaml, overlay, {location: chart, valueFiles: [values.yaml]}]
`
	inFolder(t, files)
	want := content(t, load(t, source.Options{}, "."))
	for _, name := range []string{
		"plain.yaml", "values.yaml", "chart/Chart.yaml", "chart/values.yaml", "chart/templates/a.yaml", "overlay/kustomization.yaml", "overlay/a.yaml", "dunnage.yaml",
	} {
		clean := read(t, name)
		for how, text := range savings(t, clean) {
			if name == "overlay/a.yaml" && how == "no last newline" {
				continue // To kustomize, unlike kubectl, the text then ends without one.
			}
			write(t, name, text)
			if b, said := attempt(t, source.Options{}, "."); said != "" {
				t.Errorf("%s with %s: %s", name, how, said)
			} else if got := content(t, b); got != want {
				t.Errorf("%s with %s gives:\n%s", name, how, got)
			}
		}
		write(t, name, clean)
	}
}

func TestBadInputIsNamedWithItsLine(t *testing.T) {
	const head = "apiVersion: v1\nkind: Secret\nmetadata:\n"
	inFolder(t, "")
	for text, want := range map[string]string{
		head + "  name: a\n stringData: hunter2\n":           "error[invalid-syntax] a.yaml:5: is not valid YAML",
		head + "  name: [hunter2\n\n\n":                      "error[invalid-syntax] a.yaml:4:",
		"'hunter2\n" + head:                                  "error[invalid-syntax] a.yaml:1:",
		head + "\tname: a\n":                                 "error[invalid-syntax] a.yaml:4:",
		head + "  name: a\nstringData: {a: \"hunter2}\n":     "error[invalid-syntax] a.yaml:5:",
		head + "  name: a\nstringData:\n  a: *hunter2\n":     "error[invalid-syntax] a.yaml:6:",
		head + "  name: a\nstringData: {a: !!int hunter2}":   "error[invalid-syntax] a.yaml:5:",
		head + "  name: caf\xe9\n":                           "error[invalid-syntax] a.yaml:4: is not UTF-8",
		head + "  name: a\n" + head + "  name: b\n":          `error[duplicate-key] a.yaml:5: the key "apiVersion" is given twice`,
		head + "  labels: {}\n":                              "error[invalid-object] a.yaml:3: has no metadata.name",
		head + "  name: 12\n":                                "error[invalid-object] a.yaml:4: metadata.name is a number",
		head + "  name: a\n  labels:\n    on: true\n":        "metadata.labels[true] is a boolean",
		"---\napiVersion: v1\nmetadata: {name: a}\n":         "error[invalid-object] a.yaml:2: has no kind",
		"replicas: 3\n":                                      "error[invalid-object] a.yaml:1: has no apiVersion and no kind",
		"hunter2\n":                                          "error[invalid-object] a.yaml:1: is text",
		"apiVersion: v1\nkind: List\n":                       "the list has no array under items",
		head + "  name: {{ .Release.Name }}\n":               "error[unrendered-template] a.yaml:4:",
		head + "  name: \"{{ .Release.Name }}\"\n":           "error[unrendered-template] a.yaml:4:",
		head + "  name: a\n  namespace: ${NAMESPACE}\n":      "error[unrendered-template] a.yaml:5:",
		"{{- if .Values.on }}\n" + head + "{{- end }}\n":     "error[unrendered-template] a.yaml:1:",
		head + "  name: a\ndata:\n  {{- toYaml .Values }}\n": "error[unrendered-template] a.yaml:6:",
		"":                  "error[empty-source] a.yaml:",
		"# Nothing.\n---\n": "error[empty-source] a.yaml:",
		"{apiVersion: v1, kind: List, items: []}": "error[empty-source] a.yaml:",
	} {
		write(t, "a.yaml", text)
		lacks(t, refused(t, want, source.Options{}, "a.yaml"), "hunter2")
	}
	write(t, "a.json", "{\"kind\": \"Secret\",\n\"data\": hunter2}")
	refused(t, "error[invalid-syntax] a.json:2: is not valid JSON", source.Options{}, "a.json")
}

func TestTheHintNamesATab(t *testing.T) {
	_, findings, err := source.Load(t.Context(), []string{"-"}, source.Options{Stdin: strings.NewReader("a:\n\tb: c")})
	if err != nil || len(findings) != 1 || !strings.Contains(findings[0].Hint, "no tab") {
		t.Errorf("got %v and %v", findings, err)
	}
}

func TestASyntaxErrorIsFoundAmongGoodLines(t *testing.T) {
	inFolder(t, "")
	before, after := "# One.\n---\na: 1\nb: \"two\n  lines\"\nc: {d: 1,\n  e: 2}\n", "\nx: 1\ny: [1, 2]\nz: 3\n"
	for _, bad := range []string{
		"key: hunter2: a", " key: hunter2", "hunter2", "- hunter2", "key: *hunter2", "key: !!int hunter2", "key: @hunter2",
		"key: hunter2\x01", "[hunter2]: a", "<<: hunter2", "key: &hunter2 [*hunter2]", "key: \"\\qhunter2\"", "key: [hunter2}", "```hunter2",
		`key: "hunter2`, "key: 'hunter2", "hunter2\n\n# A comment.",
	} {
		write(t, "a.yaml", before+bad+after)
		lacks(t, refused(t, "error[invalid-syntax] a.yaml:8: is not valid YAML", source.Options{}, "a.yaml"), "hunter2")
	}
}

func TestAllFindingsComeInOneCall(t *testing.T) {
	inFolder(t, "-- a/1.yaml --\n[\n---\nkind: Secret\n-- empty/README --\n-- chart/Chart.yaml --\nname: [\n-- good.yaml --\n"+configMap("a"))
	for _, want := range []string{"a/1.yaml:1", "a/1.yaml:3", "error[empty-source] empty:", "error[invalid-syntax] chart/Chart.yaml:1"} {
		refused(t, want, source.Options{}, "a", "good.yaml", "empty", "chart")
	}
}

func TestMistakesInTheCall(t *testing.T) {
	inFolder(t, "-- a.yaml --\n"+configMap("a"))
	refused(t, "no source is named", source.Options{})
	refused(t, "open absent.yaml:", source.Options{}, "absent.yaml")
	refused(t, "no standard input", source.Options{}, "-")
	refused(t, "more than once", source.Options{Chart: source.ChartOptions{ValueFiles: []string{"-"}}}, "-")
	refused(t, "exactly one chart", set("a=b"), "a.yaml")
	refused(t, "no source is an OLM bundle", source.Options{WatchNamespaces: []string{"a"}}, "a.yaml")
	refused(t, "not a version of Kubernetes", source.Options{KubeVersion: "new"}, "a.yaml")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := source.Load(ctx, []string{"."}, source.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled load gives %v", err)
	}
}

func TestLinksOnDiskAreFollowedWithoutLooping(t *testing.T) {
	inFolder(t, "-- shared/a.yaml --\n"+configMap("a")+"-- dir/b.yaml --\n"+configMap("b"))
	for link, target := range map[string]string{"dir/shared": "../shared", "dir/loop": ".", "dir/dangling": "absent"} {
		must(t, os.Symlink(target, link))
	}
	equal(t, names(load(t, source.Options{}, "dir")), "a b")
	must(t, os.Symlink("absent", "dir/lost.yaml"))
	refused(t, "lost.yaml", source.Options{}, "dir")
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestLimits(t *testing.T) {
	inFolder(t, "")
	refused(t, "error[limit-exceeded] stdin: is larger than the limit of 64 MiB", source.Options{Stdin: endless{}}, "-")

	for i := range limit.SourceBytes/limit.FileBytes + 1 {
		name := fmt.Sprintf("large/%d.yaml", i)
		write(t, name, "")
		must(t, os.Truncate(name, limit.FileBytes))
	}
	refused(t, "error[limit-exceeded] large: is larger than the limit of 256 MiB", source.Options{}, "large")

	write(t, "deep/"+strings.Repeat("d/", limit.FolderDepth)+"a.yaml", configMap("a"))
	load(t, source.Options{}, "deep")
	must(t, os.RemoveAll("large"))
	refused(t, "folders nested deeper", source.Options{}, ".")

	laughs := "a0: &a0 [" + strings.Repeat("x", 1000) + "]\n"
	for i := 1; i < 12; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for want, text := range map[string]string{
		"aliases expand":       laughs,
		"nested deeper":        "a: " + strings.Repeat("[", limit.ValueDepth+2) + strings.Repeat("]", limit.ValueDepth+2),
		"document is larger":   configMap("a", "a: "+strings.Repeat("x", limit.DocumentBytes)),
		"error[limit-exceeded": "a: " + strings.Repeat("[", 1<<20),
	} {
		refused(t, want, source.Options{Stdin: strings.NewReader(text)}, "-")
	}
}
