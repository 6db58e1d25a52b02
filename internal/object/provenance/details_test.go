package provenance_test

import (
	"fmt"
	"testing"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/provenance"
)

func TestChartsFromLocations(t *testing.T) {
	for _, c := range []struct {
		source bundle.Source
		want   string
	}{
		{bundle.Source{Location: "https://example.com/charts/ticket-desk-2-v1.12.0.tgz?download=1"}, "[{ticket-desk-2 v1.12.0 }]"},
		{bundle.Source{Location: "desk-0.3.0-rc.1+build.tgz"}, "[{desk 0.3.0-rc.1+build }]"},
		{bundle.Source{Location: "desk.tgz"}, "[]"},
		{bundle.Source{Location: "desk-1.0.0"}, "[]"},
		{bundle.Source{Location: "manifests-1.0.0.tgz", Inputs: "{}"}, "[]"},
	} {
		if got := fmt.Sprint(provenance.ChartsFromLocations([]bundle.Source{c.source})); got != c.want {
			t.Errorf("%s: got %s, want %s", c.source.Location, got, c.want)
		}
	}
}
