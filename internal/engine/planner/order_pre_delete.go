package planner

import (
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// preDeleteHooks divides the steps of the pre-delete hooks, and the deletions of the release's custom resources around them.
type preDeleteHooks struct {
	// guards are the hooks of the charts that have an object which is deleted while its controller still runs. They run before that.
	guards []string
	// rest are the other hooks. They run once the custom resources have gone.
	rest []string
	// guarded are the deletions of custom resources that wait for the guards, and unguarded those that do not.
	guarded, unguarded []string
}

// placePreDeleteHooks puts a chart's pre-delete hooks before the deletion of any of its objects, as Helm does, since such
// a hook may fail in order to stop the delete. The custom resources of other charts still go first: an operator's
// chart often has a hook that fails while any of its kind exists, and Helm users delete those charts one after the other.
func (o *orderer) placePreDeleteHooks(deletions map[role][]string) (placed preDeleteHooks) {
	hooks := o.hooksAt("pre-delete")
	if len(hooks) == 0 {
		return preDeleteHooks{unguarded: deletions[customResource]}
	}
	chartOfObject := o.chartsOfObjects()
	earlyCharts := o.chartsWithEarlyDeletions(deletions, chartOfObject)

	var guardingCharts []string
	for _, id := range hooks {
		chart := chartOf(o.tasks[id].Origin, o.Previous.Sources)
		if slices.ContainsFunc(earlyCharts, func(early string) bool { return isWithinChart(early, chart) }) {
			guardingCharts = append(guardingCharts, chart)
			placed.guards = append(placed.guards, id)
		} else {
			placed.rest = append(placed.rest, id)
		}
	}
	for _, id := range deletions[customResource] {
		chart := chartOfObject[o.tasks[id].Ref]
		if slices.ContainsFunc(guardingCharts, func(guarding string) bool { return isWithinChart(chart, guarding) }) {
			placed.guarded = append(placed.guarded, id)
		} else {
			placed.unguarded = append(placed.unguarded, id)
		}
	}
	return placed
}

// chartsWithEarlyDeletions returns the charts of the objects that are deleted while their controller still runs.
func (o *orderer) chartsWithEarlyDeletions(deletions map[role][]string, chartOfObject map[bundle.Ref]string) (charts []string) {
	for _, id := range slices.Concat(deletions[customResource], deletions[finalized]) {
		if chart, known := chartOfObject[o.tasks[id].Ref]; known {
			charts = append(charts, chart)
		}
	}
	// A custom resource that is deleted as a dependent counts for the chart of its owner.
	for _, kind := range o.Removal.ByKind {
		for _, dependent := range kind.Dependents {
			charts = append(charts, chartsOfOwners(dependent, chartOfObject)...)
		}
	}
	return charts
}

func (o *orderer) chartsOfObjects() map[bundle.Ref]string {
	charts := map[bundle.Ref]string{}
	for _, item := range o.Items {
		charts[item.Ref] = "" // An object that an earlier revision has left is in no known chart.
	}
	for _, object := range o.Previous.Objects {
		charts[o.Place(object.Ref())] = chartOf(object.Origin, o.Previous.Sources)
	}
	return charts
}

func chartsOfOwners(dependent catalog.Object, chartOfObject map[bundle.Ref]string) (charts []string) {
	for _, owner := range dependent.GetOwnerReferences() {
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
		// An owner reference does not say whether its owner is namespaced or cluster-scoped.
		for _, namespace := range []string{dependent.GetNamespace(), ""} {
			ref := bundle.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: owner.Name}
			if chart, inRelease := chartOfObject[ref]; inRelease {
				charts = append(charts, chart)
			}
		}
	}
	return charts
}

// chartOf returns the folder of the chart or subchart that a template is in, or "" for a file that is no template.
// A stored revision has only the file's path, and the location of its source. The chart ends at the first folder named
// templates below that location: one above it, or one further down among the templates, says nothing.
func chartOf(origin bundle.Origin, sources []bundle.Source) string {
	file := "/" + filepath.ToSlash(origin.File)
	sourceEnd := 0
	for _, source := range sources {
		location, _, _ := strings.Cut(filepath.ToSlash(source.Location), "?ref=")
		folder := "/" + strings.TrimSuffix(location, "/")
		if strings.HasPrefix(file, folder+"/") {
			sourceEnd = max(sourceEnd, len(folder))
		}
	}
	subchart, _, isTemplate := strings.Cut(file[sourceEnd:], "/templates/")
	if !isTemplate {
		return ""
	}
	return file[:sourceEnd] + subchart + "/"
}

// isWithinChart reports whether a chart is the parent itself, or a subchart of it. An object in no known chart may belong to any.
func isWithinChart(chart, parent string) bool {
	return chart == "" || parent == "" || chart == parent || strings.HasPrefix(chart, parent+"charts/")
}
