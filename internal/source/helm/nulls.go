package helm

import (
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
)

const (
	// helm3Version is what a chart that refuses Helm 4 sees in .Capabilities.HelmVersion.
	helm3Version = "v3.19.0"
	// nullDefault stands for a null in a chart's own values while Helm's library merges them, since that would drop it.
	nullDefault = "\x00null"
)

// scope takes the disabled dependencies out of a chart, and returns all that its templates see.
func (r *Release) scope(parsed *chart.Chart, release common.ReleaseOptions, caps *common.Capabilities) (common.Values, error) {
	given := r.values.With(nil)
	if err := chartutil.ProcessDependencies(parsed, common.Values(given)); err != nil {
		return nil, err
	}
	if r.next.NullsRemove {
		addSubchartKeys(parsed, given)
	}
	if r.asHelm3 {
		caps.HelmVersion.Version = helm3Version
		protectNullDefaults(parsed)
	}
	all, err := util.ToRenderValuesWithSchemaValidation(parsed, given, release, caps, true)
	if merged, ok := all["Values"].(common.Values); ok && r.asHelm3 {
		all["Values"] = common.Values(replaceLeaves(merged, nullDefault, nil))
	}
	return all, err
}

// addSubchartKeys makes a null in a chart's values.yaml remove a default of its subchart, as in Helm 3.
// Helm 4 does that only if the user's values have a key for the subchart too.
func addSubchartKeys(parent *chart.Chart, given map[string]any) {
	for _, sub := range parent.Dependencies() {
		if _, isGiven := given[sub.Name()]; !isGiven {
			given[sub.Name()] = map[string]any{}
		}
		if inner, isMap := given[sub.Name()].(map[string]any); isMap {
			addSubchartKeys(sub, inner)
		}
	}
}

// protectNullDefaults keeps the keys that a chart's values.yaml sets to null, as Helm 3 does. A schema may require them.
// A null below the key of a subchart is no default: it removes one of the subchart's.
func protectNullDefaults(c *chart.Chart) {
	for key, value := range replaceLeaves(c.Values, nil, nullDefault) {
		if !slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == key }) {
			c.Values[key] = value
		}
	}
	for _, sub := range c.Dependencies() {
		protectNullDefaults(sub)
	}
}

func replaceLeaves(values map[string]any, from, to any) map[string]any {
	return mapLeaves(values, func(leaf any) any {
		if leaf == from {
			return to
		}
		return leaf
	}).(map[string]any)
}
