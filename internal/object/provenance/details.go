package provenance

import (
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"dunnage.dev/dunnage/bundle"
)

// Details is a decoded bundle.Bundle.Details, with the charts in the order of the sources. Unlike the memo it is no part of
// a revision's digest, so it may have what differs at each rendering, and what release 0.1.0 did not store.
type Details []ChartDetails

// ChartDetails is what is shown of a rendered chart, and its tests.
type ChartDetails struct {
	bundle.Chart
	// Key names the chart's section in the memo. Location is where the origins of its objects start.
	Key      Key    `json:"key"`
	Location string `json:"location"`
	// Values are all that the user gave. Computed are those merged over the defaults of the chart and its subcharts.
	Values   map[string]any `json:"values,omitempty"`
	Computed map[string]any `json:"computed,omitempty"`
	// Secret is the part of Values that SOPS had encrypted, or that the controller read from a Secret.
	Secret map[string]any `json:"secret,omitempty"`
	// Tests are the hooks that have no event but a test.
	Tests []TestHook `json:"tests,omitempty"`
}

// TestHook is one object of a chart, and its template.
type TestHook struct {
	Object map[string]any `json:"object"`
	Origin bundle.Origin  `json:"origin"`
}

// DetailsOf decodes a bundle's details. They are empty if it has no chart, or if release 0.1.0 stored it.
func DetailsOf(b *bundle.Bundle) (Details, error) {
	if len(b.Details) == 0 {
		return nil, nil
	}
	var details Details
	if err := utiljson.Unmarshal(b.Details, &details); err != nil {
		return nil, fmt.Errorf("read the details of the charts: %w", err)
	}
	return details, nil
}

// Encode returns the details as they are stored, which is nil if there is no chart.
func (d Details) Encode() ([]byte, error) {
	if len(d) == 0 {
		return nil, nil
	}
	return json.Marshal(d)
}

// Tests returns the test hooks of all charts. A hook that also has another event is among the bundle's objects instead.
func (d Details) Tests() (tests []bundle.Object) {
	for _, chart := range d {
		for _, test := range chart.Tests {
			tests = append(tests, bundle.Object{Unstructured: &unstructured.Unstructured{Object: test.Object}, Origin: test.Origin})
		}
	}
	return tests
}

// Name returns the part of a key after its form, such as "cert-manager" or "redis#2".
func (k Key) Name() string {
	_, name, _ := strings.Cut(string(k), "/")
	return name
}

// ChartsOf returns the names and versions in a bundle's details.
func ChartsOf(b *bundle.Bundle) []bundle.Chart {
	var charts []bundle.Chart
	_ = json.Unmarshal(b.Details, &charts) // Details that are absent or damaged name no chart.
	return charts
}

// Release 0.1.0 stored no versions. The functions below find them in what it did store.

var (
	versionedName = regexp.MustCompile(`^(.+?)-(v?\d+\.\d+\.\d+(?:[-+_][\w.+-]+)?)$`)
	queryOrAnchor = regexp.MustCompile(`[?#].*`)
)

// ChartsFromLocations returns the sources of a revision of 0.1.0 that are named as "helm package" names a chart.
func ChartsFromLocations(sources []bundle.Source) (charts []bundle.Chart) {
	if len(sources) > 0 && sources[0].Inputs != "" {
		return nil // A later version has stored the revision, and would have named its charts.
	}
	for _, source := range sources {
		file, isArchive := strings.CutSuffix(path.Base(queryOrAnchor.ReplaceAllString(source.Location, "")), ".tgz")
		match := versionedName.FindStringSubmatch(file)
		if isArchive && match != nil {
			charts = append(charts, bundle.Chart{Name: match[1], Version: match[2]})
		}
	}
	return charts
}

// ChartsFromLabels returns the charts that a bundle's memo names, with the versions that their objects' labels give.
// The known charts supply a version that no label has.
func ChartsFromLabels(b *bundle.Bundle, known []bundle.Chart) (charts []bundle.Chart) {
	memo, _ := DecodeMemo(b.Memo) // A memo that is damaged names no chart.
	for _, key := range memo.Keys(HelmChart) {
		name, _, _ := strings.Cut(key.Name(), "#")
		chart := bundle.Chart{Name: name}
		for _, o := range b.Objects {
			labels := o.GetLabels()
			match := versionedName.FindStringSubmatch(labels["helm.sh/chart"])
			if match != nil && match[1] == name && chart.AppVersion == "" {
				// A label cannot contain "+", so charts write "_".
				chart.Version, chart.AppVersion = strings.ReplaceAll(match[2], "_", "+"), labels["app.kubernetes.io/version"]
			}
		}
		for _, other := range known {
			if other.Name == name {
				chart.Version = other.Version
			}
		}
		charts = append(charts, chart)
	}
	return charts
}
