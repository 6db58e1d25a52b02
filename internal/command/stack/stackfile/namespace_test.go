package stackfile

import (
	"fmt"
	"strings"
	"testing"
)

func TestAReleaseKnowsWhetherItsNamespaceIsTheCommands(t *testing.T) {
	const built = "filepath: helmfile.yaml\nreleases: [{name: a, chart: ./a}, {name: b, namespace: own, chart: ./b}]\n"
	for text, want := range map[string]string{
		"releases: [{name: a, sources: [./a]}, {name: b, namespace: own, sources: [./b]}]": "[default] true false",
		built:                     "[default] true false",
		built + "namespace: prod": "[prod] true true",
	} {
		f := mustReadText(t, text, "")
		if got := fmt.Sprint(f.DefaultNamespaces, f.Releases[0].InDefaultNamespace, f.Releases[1].InDefaultNamespace); got != want {
			t.Errorf("got %s for %s", got, text)
		}
	}
}

func TestAWrittenFileHasOnlyTheNamespacesThatWereNamed(t *testing.T) {
	inFolder(t, "")
	const releases = built + "releases: [{name: a, chart: ./a}, {name: b, namespace: own, chart: ./b}, {name: c, chart: ./c, needs: [a]}]\n"
	read := func(text, namespace string) *File {
		f, findings, err := Read("-", Options{Stdin: strings.NewReader(text), Namespace: namespace})
		if err != nil || len(findings) > 0 {
			t.Fatal(err, describe(findings))
		}
		return f
	}
	for _, tc := range []struct{ text, namespace, want string }{
		{releases, "", "later/a own/b later/a"},
		{releases, "prod", "prod/a own/b prod/a"},
		{releases + "namespace: default", "", "default/a default/b default/a"},
	} {
		data, findings, err := read(tc.text, tc.namespace).AsStackFile()
		if err != nil || len(findings) > 0 {
			t.Fatal(err, describe(findings))
		}
		again := read(string(data), "later").Releases
		wantEqual(t, fmt.Sprint(again[0].Release, again[1].Release, again[2].Needs[0].Release), tc.want)
	}
}
