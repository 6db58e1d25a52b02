package inputs_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/release/inputs"
)

// run builds a bundle from entries such as "deploy: a b@shop", a source and its objects, or
// "-f prod.yaml: a b=false", a file and its keys. A file with no name stands for --set.
func run(entries ...string) *bundle.Bundle {
	b := &bundle.Bundle{Sources: []bundle.Source{{}}}
	in := inputs.Inputs{Sources: []inputs.Source{{Name: "chart"}}}
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry, ":")
		var objects []bundle.Object
		values := map[string]any{}
		for _, item := range strings.Fields(content) {
			key, off := strings.CutSuffix(item, "=false")
			values[key] = !off
			kind, namespace, _ := strings.Cut(item, "@")
			object := &unstructured.Unstructured{Object: map[string]any{"kind": kind}}
			object.SetNamespace(namespace)
			objects = append(objects, bundle.Object{Unstructured: object})
		}
		if file, ok := strings.CutPrefix(name, "-f"); ok {
			in.Values = append(in.Values, inputs.Values{Name: strings.TrimSpace(file), Keys: inputs.KeysOf(values)})
			if file == "" {
				in.Flags = inputs.FlagsOf(values)
			}
		} else {
			in.Sources, b.Objects = append(in.Sources, inputs.NewSource(name, objects, nil)), append(b.Objects, objects...)
		}
	}
	in.AttachTo(b.Sources)
	return b
}

func TestCompare(t *testing.T) {
	many := ""
	for i := range 500 {
		many += fmt.Sprint(" key", i)
	}
	const none = "{[] [] [] [] [] [] 0}"
	for name, c := range map[string]struct{ last, now, want string }{
		"a key is dropped":           {"-f p: a b c", "-f ./p: a", none},
		"a file is forgotten":        {"-f base: a, -f p: b", "-f base: a", "{[] [p] [] [] [] [] 0}"},
		"it only overrode":           {"-f base: a, -f p: a", "-f base: a", "{[] [p] [] [] [] [] 0}"},
		"a file is emptied":          {"-f p: a", "-f p:", "{[] [] [p] [] [] [] 0}"},
		"an empty file is dropped":   {"-f p:", "-f q: a", none},
		"a file is renamed":          {"-f p: a b", "-f q: a b c", none},
		"a large one is renamed":     {"-f p:" + many, "-f q:" + many, none},
		"large files are merged":     {"-f base: a, -f p:" + many, "-f base: a" + many, none},
		"keys move to --set":         {"-f p: a", "-f: a", none},
		"some move to --set":         {"-f p: a b", "-f: a", "{[] [] [] [p] [] [] 0}"},
		"moved and edited":           {"-f one/p: a b", "-f two/p: a", none},
		"another environment's":      {"-f prod: a b", "-f dev: a b=false", "{[] [] [] [prod] [] [] 0}"},
		"another file is given":      {"-f prod: a", "-f dev: b", "{[] [] [] [prod] [] [] 0}"},
		"a new version's file":       {"-f v1.2.yaml: a", "-f v1.10.yaml: b", none},
		"an absolute path":           {"-f ../p: a", "-f /home/p: a=false", none},
		"renamed and forgotten":      {"-f p: b, -f base: a", "-f common: a", "{[] [p] [] [] [] [] 0}"},
		"a flag is forgotten":        {"-f base: a=false, -f: a", "-f base: a=false", "{[] [] [] [] [] [] 1}"},
		"a flag is flipped":          {"-f: a", "-f: a=false", none},
		"a flag moves to a file":     {"-f base: b, -f: a", "-f base: a b", none},
		"the same in two namespaces": {"one: a@one, two: a@two", "one: a@one", "{[two] [] [] [] [] [] 0}"},
		"a source is forgotten":      {"app: a, db: b", "app: a", "{[db] [] [] [] [] [] 0}"},
		"a source is replaced":       {"app: a, old: b", "app: a, new: c", none},
		"one moved, one forgotten":   {"app: a, db: b", "moved: a", "{[db] [] [] [] [] [] 0}"},
		"a source has moved":         {"v1: a b", "v2: b c", none},
		"a subfolder is named":       {"deploy/: a b", "deploy/crds: a", "{[deploy/] [] [] [] [] [] 0}"},
	} {
		got := inputs.Compare(inputs.Of(run(strings.Split(c.last, ", ")...).Sources), run(strings.Split(c.now, ", ")...))
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}

func TestInputsDifferOnlyInWhatTheGuardNeeds(t *testing.T) {
	before := inputs.Of(run("app: a", "-f base: a b").Sources)
	for now, want := range map[string]bool{
		"-f /ci/base: a b, /ci/app: a":   false,
		"app: a, -f base: a, -f prod: b": true,
		"app: a, -f renamed: a b":        true,
	} {
		if got := inputs.Differ(before, inputs.Of(run(strings.Split(now, ", ")...).Sources)); got != want {
			t.Errorf("%s: got %t, want %t", now, got, want)
		}
	}
}
