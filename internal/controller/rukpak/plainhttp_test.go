package rukpak

import (
	"testing"

	"sigs.k8s.io/yaml"

	"dunnage.dev/dunnage/internal/controller/rukpak/v1alpha1"
)

func TestALoginGoesToAnHTTPURLAsInRukpak(t *testing.T) {
	for source, want := range map[string]bool{
		`{type: http, http: {url: "http://example.com/a.tgz", auth: {secret: {name: a}}}}`:    true,
		`{type: git, git: {repository: "http://me:pw@example.com/a/b", ref: {branch: main}}}`: true,
		`{type: http, http: {url: "http://example.com/a.tgz"}}`:                               false,
		`{type: http, http: {url: "https://example.com/a.tgz", auth: {secret: {name: a}}}}`:   false,
	} {
		spec := v1alpha1.BundleSpec{ProvisionerClassName: "core-rukpak-io-plain"}
		if err := yaml.Unmarshal([]byte(source), &spec.Source); err != nil {
			t.Fatal(err)
		}
		p, err := adapter{}.placeOf(spec)
		if got := (config{}).configure(p.source).PlainHTTP; got != want || err != nil {
			t.Errorf("%s: got %t and %v", source, got, err)
		}
	}
}
