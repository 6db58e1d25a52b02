package inputs_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/release/inputs"
)

// run builds a bundle from entries such as "deploy: a b", a source and its objects, or "-f prod.yaml: a b=false", a file and its keys.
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
			objects = append(objects, bundle.Object{Unstructured: &unstructured.Unstructured{Object: map[string]any{"kind": item}}})
		}
		if file, ok := strings.CutPrefix(name, "-f"); ok {
			in.Values = append(in.Values, inputs.Values{Name: strings.TrimSpace(file), Keys: inputs.KeysOf(values)})
		} else {
			in.Sources, b.Objects = append(in.Sources, inputs.NewSource(name, objects)), append(b.Objects, objects...)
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
	const none = "{[] [] [] []}"
	for name, c := range map[string]struct{ last, now, want string }{
		"a key is dropped":         {"-f p: a b c", "-f ./p: a", none},
		"a file is forgotten":      {"-f base: a, -f p: b", "-f base: a", "{[] [p] [] []}"},
		"it only overrode":         {"-f base: a, -f p: a", "-f base: a", "{[] [p] [] []}"},
		"a file is emptied":        {"-f p: a", "-f p:", "{[] [] [p] []}"},
		"an empty file is dropped": {"-f p:", "-f q: a", none},
		"a file is renamed":        {"-f p: a b", "-f q: a b c", none},
		"a large one is renamed":   {"-f p:" + many, "-f q:" + many, none},
		"large files are merged":   {"-f base: a, -f p:" + many, "-f base: a" + many, none},
		"keys move to --set":       {"-f p: a", "-f: a", none},
		"some move to --set":       {"-f p: a b", "-f: a", "{[] [] [] [p]}"},
		"moved and edited":         {"-f one/p: a b", "-f two/p: a", none},
		"another environment's":    {"-f prod: a b", "-f dev: a b=false", "{[] [] [] [prod]}"},
		"a source is forgotten":    {"app: a, db: b", "app: a", "{[db] [] [] []}"},
		"a source has moved":       {"v1: a b", "v2: b c", none},
		"a subfolder is named":     {"deploy/: a b", "deploy/crds: a", "{[deploy/] [] [] []}"},
	} {
		got := inputs.Compare(inputs.Of(run(strings.Split(c.last, ", ")...).Sources), run(strings.Split(c.now, ", ")...))
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}
