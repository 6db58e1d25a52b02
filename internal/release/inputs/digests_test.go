package inputs

import (
	"testing"

	"dunnage.dev/dunnage/bundle"
)

func TestOnlyAValuesFileLosesItsDigest(t *testing.T) {
	const chart, values = "https://example.com/shop.tgz", "https://example.com/values.yaml"
	sources := []bundle.Source{{Location: chart, Resolved: "sha256:01"}, {Location: values, Resolved: "sha256:02"}}
	Inputs{Values: []Values{{Name: values}}}.AttachTo(sources)
	got := WithoutValueDigests(sources)
	if got[0].Resolved != "sha256:01" || got[1].Resolved != "" || sources[1].Resolved != "sha256:02" {
		t.Errorf("%v became %v", sources, got)
	}
}
