package stackfile

import (
	"fmt"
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
