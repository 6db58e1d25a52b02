package source_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"k8s.io/client-go/util/jsonpath"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
	"dunnage.dev/dunnage/source"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// inFolder makes the files of a txtar archive the working directory, and keeps
// the test from the logins and repositories of whoever runs it.
func inFolder(t *testing.T, files string) {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	for _, name := range []string{"HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "HELM_CONFIG_HOME"} {
		t.Setenv(name, filepath.Join(dir, ".config"))
	}
	for _, name := range []string{"HELM_REPOSITORY_CONFIG", "HELM_REGISTRY_CONFIG", "REGISTRY_AUTH_FILE", "SSH_AUTH_SOCK"} {
		t.Setenv(name, "")
	}
	for _, f := range txtar.Parse([]byte(files)).Files {
		write(t, f.Name, string(f.Data))
	}
}

func write(t *testing.T, name, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(t, os.WriteFile(name, []byte(text), 0o644))
}

func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(name)
	must(t, err)
	return string(data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configMap(name string, data ...string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: %s\ndata:\n  %s\n", name, strings.Join(data, "\n  "))
}

func crd(kind string) string {
	return fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]ss.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]ss}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`, kind, strings.ToLower(kind))
}

func chartFile(name, version string) string {
	return "apiVersion: v2\nname: " + name + "\nversion: " + version + "\n"
}

// load wants a bundle and no finding.
func load(t *testing.T, opts source.Options, locations ...string) *bundle.Bundle {
	t.Helper()
	b, said := attempt(t, opts, locations...)
	if said != "" {
		t.Fatalf("load %v:\n%s", locations, said)
	}
	return b
}

// attempt returns the bundle, and the findings and the error as lines.
func attempt(t *testing.T, opts source.Options, locations ...string) (*bundle.Bundle, string) {
	t.Helper()
	b, findings, err := source.Load(t.Context(), locations, opts)
	var said strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&said, "%s[%s] %s: %s %v\n", f.Severity, f.Code, filepath.ToSlash(f.Origin.String()), f.Summary, f.Details)
	}
	if err != nil {
		fmt.Fprintf(&said, "failed: %v\n", err)
	}
	if (b == nil) != (err != nil || findings.Refused()) {
		t.Errorf("the bundle is %v beside:\n%s", b, &said)
	}
	return b, said.String()
}

// refused wants no bundle, and returns what was said, which must hold want.
func refused(t *testing.T, want string, opts source.Options, locations ...string) string {
	t.Helper()
	b, said := attempt(t, opts, locations...)
	if b != nil || !strings.Contains(said, want) {
		t.Errorf("load %v: want a refusal with %q, got:\n%s", locations, want, said)
	}
	return said
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func lacks(t *testing.T, text, secret string) {
	t.Helper()
	if strings.Contains(text, secret) {
		t.Errorf("%q is in: %s", secret, text)
	}
}

// names lists the names of the objects, sorted.
func names(b *bundle.Bundle) string {
	var all []string
	for _, o := range b.Objects {
		all = append(all, o.GetName())
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

// find returns the object "name" or "Kind/name".
func find(t *testing.T, b *bundle.Bundle, name string) bundle.Object {
	t.Helper()
	i := slices.IndexFunc(b.Objects, func(o bundle.Object) bool { return o.GetName() == name || o.GetKind()+"/"+o.GetName() == name })
	if i < 0 {
		t.Fatalf("no %s among %s", name, names(b))
	}
	return b.Objects[i]
}

// field returns the value at a JSONPath, or "".
func field(t *testing.T, b *bundle.Bundle, name, path string) string {
	t.Helper()
	p := jsonpath.New("").AllowMissingKeys(true)
	must(t, p.Parse("{"+path+"}"))
	var out strings.Builder
	must(t, p.Execute(&out, find(t, b, name).Object))
	return out.String()
}

// content is the objects as JSON.
func content(t *testing.T, b *bundle.Bundle) string {
	t.Helper()
	var out strings.Builder
	for _, o := range b.Objects {
		must(t, json.NewEncoder(&out).Encode(o.Object))
	}
	return out.String()
}

// after returns the options of the run that follows the one that applied b.
func after(b *bundle.Bundle, revision int, opts source.Options) source.Options {
	opts.Previous = &bundle.Previous{Revision: revision, Bundle: b}
	return opts
}

func set(values ...string) source.Options {
	return source.Options{Chart: source.ChartOptions{Set: values}}
}
