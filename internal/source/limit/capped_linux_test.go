package limit_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"dunnage.dev/dunnage/internal/source/limit"
	"dunnage.dev/dunnage/source"
)

const (
	memoryCap     = 1 << 30
	childVariable = "DUNNAGE_TEST_LOAD_CAPPED"
)

// TestMain loads one source under the cap, if this process was started for that.
func TestMain(m *testing.M) {
	location := os.Getenv(childVariable)
	if location == "" {
		os.Exit(m.Run())
	}
	if err := syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: memoryCap, Max: memoryCap}); err != nil {
		panic(err)
	}
	_, findings, err := source.Load(context.Background(), []string{location}, source.Options{})
	for _, f := range findings {
		fmt.Printf("%s: %s\n", f.Code, f.Summary)
	}
	fmt.Println(err)
}

func loadCapped(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	location := dir
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if len(files) == 1 && name != "dunnage.yaml" && name != "kustomization.yaml" {
			location = path
		}
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"="+location, "GOMAXPROCS=2")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %.300s", err, out)
	}
	return string(out)
}

const (
	object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	chart  = "apiVersion: v2\nname: a\nversion: 1.0.0\n"
)

// places are the files that are parsed as YAML, each with a text at its end.
func places(text string) map[string]map[string]string {
	indented := "    " + strings.ReplaceAll(object+text, "\n", "\n    ")
	return map[string]map[string]string{
		"manifest":       {"a.yaml": object + text},
		"project":        {"dunnage.yaml": text},
		"Chart.yaml":     {"Chart.yaml": chart + text, "templates/a.yaml": object},
		"Chart.lock":     {"Chart.yaml": chart, "Chart.lock": text, "templates/a.yaml": object},
		"values":         {"Chart.yaml": chart, "values.yaml": text, "templates/a.yaml": object},
		"subchart":       {"Chart.yaml": chart, "charts/b/Chart.yaml": chart, "charts/b/values.yaml": text},
		"template":       {"Chart.yaml": chart, "templates/a.yaml": object + text},
		"chart's CRD":    {"Chart.yaml": chart, "crds/a.yaml": object + text},
		"kustomization":  {"kustomization.yaml": "resources: []\n" + text},
		"resource":       {"kustomization.yaml": "resources: [a.txt]\n", "a.txt": object + text},
		"patch":          {"kustomization.yaml": "resources: [a.yaml]\npatches: [{path: b.yaml}]\n", "a.yaml": object, "b.yaml": object + text},
		"patch, in line": {"kustomization.yaml": "resources: [a.yaml]\npatches:\n- patch: |\n" + indented, "a.yaml": object},
	}
}

func TestYAMLPastALimitIsRefusedWhereverItStands(t *testing.T) {
	nested := "a0: &a0 [x]\n"
	for i := 1; i < 12; i++ {
		nested += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for name, c := range map[string]struct{ text, want string }{
		"aliases of aliases":     {nested, "aliases expand"},
		"aliases of a long text": {"s: &s " + strings.Repeat("x", 1<<20) + "\nx: [" + strings.Repeat("*s,", 10_000) + "]\n", "aliases expand"},
		"small values":           {"x: [" + strings.Repeat("1,", 7<<20) + "]\n", "more values"},
		"size":                   {"x: " + strings.Repeat("x", limit.DocumentBytes) + "\n", "larger than"},
	} {
		for place, files := range places(c.text) {
			t.Run(name+"/"+place, func(t *testing.T) {
				if out := loadCapped(t, files); !strings.HasPrefix(out, "limit-exceeded: ") || !strings.Contains(out, c.want) {
					t.Errorf("got %.300s", out)
				}
			})
		}
	}
}

func TestFilesPastALimitAreRefused(t *testing.T) {
	var zeros bytes.Buffer
	w := gzip.NewWriter(&zeros)
	_, _ = w.Write(tarHeader(t, 4<<30))
	_, _ = w.Write(make([]byte, 1<<20))
	_ = w.Close()
	manyValues := "x: [" + strings.Repeat("1,", limit.Separators-1000) + "]\n"
	for name, c := range map[string]struct{ text, want string }{
		"deep.yaml":      {"x: " + strings.Repeat("[", 1<<20), "nested deeper"},
		"deep.json":      {`{"x":` + strings.Repeat("[", 1<<20), "nested deeper"},
		"deep-last.yaml": {manyValues + "y: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), "nested deeper"},
		"values.json":    {`{"x":[` + strings.Repeat("{},", 5<<20) + "1]}", "more values"},
		"documents.yaml": {strings.Repeat("a: 1\n---\n", 6<<20), "more documents"},
		"documents.json": {strings.Repeat("{}", 30<<20), "more documents"},
		"items.json":     {`{"apiVersion":"v1","kind":"List","items":[` + strings.Repeat("1,", 1<<20) + "1]}", "more items"},
		"large.tgz":      {zeros.String(), "larger than"},
	} {
		t.Run(name, func(t *testing.T) {
			if out := loadCapped(t, map[string]string{name: c.text}); !strings.HasPrefix(out, "limit-exceeded: ") || !strings.Contains(out, c.want) {
				t.Errorf("got %.300s", out)
			}
		})
	}
}

func TestAliasesWithinTheLimitAreRead(t *testing.T) {
	for place, files := range places("data: &d {a: b}\nother: *d\n") {
		if out := loadCapped(t, files); strings.Contains(out, "limit-exceeded") {
			t.Errorf("%s: %s", place, out)
		}
	}
}

func tarHeader(t *testing.T, size int64) []byte {
	t.Helper()
	var b bytes.Buffer
	if err := tar.NewWriter(&b).WriteHeader(&tar.Header{Name: "a.yaml", Size: size}); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}
