package show

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"

	"dunnage.dev/dunnage/internal/engine"
	"dunnage.dev/dunnage/internal/object/provenance"
)

// Values has the values of each chart, under the chart's name or its releaseName. A second use of a name ends in "#2".
type Values map[string]map[string]any

// Names returns the names of the charts, sorted.
func (v Values) Names() []string { return slices.Sorted(maps.Keys(v)) }

// Values returns the values that the charts were given or, with computed, all that their templates saw.
// If chart is set, it returns only those of that chart.
func (v *Revision) Values(chart string, computed bool) (Values, error) {
	switch {
	case !v.FromChart():
		return nil, fmt.Errorf("revision %d has no values, since none of its sources is a Helm chart", v.Number)
	case computed && v.LacksDetails():
		return nil, fmt.Errorf("revision %d %w", v.Number, engine.ErrNoDetails)
	}
	charts, err := v.charts()
	if err != nil {
		return nil, err
	}
	all := Values{}
	var names []string
	for _, c := range charts {
		names = append(names, c.Key.Name())
		if chart != "" && chart != c.Key.Name() {
			continue
		}
		values, secret := c.Values, c.Secret
		if computed {
			values, secret = c.Computed, withCopiedGlobals(c.Secret, c.Computed, nil)
			v.release.secrets.AddValues(values)
		}
		shown := v.release.redactor().Values(values, secret)
		v.Hidden = v.Hidden || differ(values, shown)
		all[c.Key.Name()] = shown
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("revision %d has no chart %q, only %s", v.Number, chart, strings.Join(names, ", "))
	}
	return all, nil
}

func differ(a, b map[string]any) bool { return len(a)+len(b) > 0 && !reflect.DeepEqual(a, b) }

// charts returns the details or, for a revision of 0.1.0, the values of the command line, which the memo has.
func (v *Revision) charts() (provenance.Details, error) {
	if !v.LacksDetails() {
		return v.details, nil
	}
	memo, err := provenance.DecodeMemo(v.bundle.Memo)
	if err != nil {
		return nil, fmt.Errorf("read the values of revision %d: %w", v.Number, err)
	}
	var details provenance.Details
	for _, key := range memo.Keys(provenance.HelmChart) {
		var chart provenance.Chart
		if err := utiljson.Unmarshal(memo[key], &chart); err != nil {
			return nil, fmt.Errorf("read the values of revision %d: %w", v.Number, err)
		}
		details = append(details, provenance.ChartDetails{Key: key, Values: chart.Overrides, Secret: chart.Encrypted})
	}
	return details, nil
}

// withCopiedGlobals returns the secret part of computed values, in which Helm has copied "global" into each subchart.
func withCopiedGlobals(secret, computed, inherited map[string]any) map[string]any {
	result := map[string]any{}
	maps.Copy(result, secret)
	own, _ := secret["global"].(map[string]any)
	globals := union(own, inherited)
	if len(globals) > 0 {
		result["global"] = globals
	}
	for key, value := range computed {
		subchart, _ := value.(map[string]any)
		inner, isMap := secret[key].(map[string]any)
		wholeIsSecret := secret[key] != nil && !isMap
		if subchart["global"] != nil && !wholeIsSecret {
			result[key] = withCopiedGlobals(inner, subchart, globals)
		}
	}
	return result
}

// union returns a tree that has the paths of both.
func union(a, b map[string]any) map[string]any {
	both := map[string]any{}
	maps.Copy(both, a)
	for key, value := range b {
		ours, isMap := both[key].(map[string]any)
		theirs, alsoMap := value.(map[string]any)
		if isMap && alsoMap {
			value = union(ours, theirs)
		}
		both[key] = value
	}
	return both
}
