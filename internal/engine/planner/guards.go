package planner

import (
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/object/catalog"
)

// preDeleteHooks divides the pre-delete hooks, and the deletions of the release's custom resources around them.
type preDeleteHooks struct {
	// guards are the hooks of the charts that have an object which is deleted early. Others are the rest.
	guards, others []string
	// guarded are the deletions that wait for the guards.
	guarded, unguarded []string
}

// placePreDeleteHooks puts a chart's pre-delete hooks before the deletion of any of its objects, as Helm does, since such
// a hook may fail in order to stop the delete. The custom resources of other charts still go first: an operator's
// chart often has a hook that fails while any of its kind exists, and Helm users delete those charts one after the other.
func (o *orderer) placePreDeleteHooks(own map[role][]string) (placed preDeleteHooks) {
	hooks := o.hooksAt("pre-delete")
	if len(hooks) == 0 {
		return preDeleteHooks{unguarded: own[customResource]}
	}
	chartOfObject := o.chartsOfObjects()
	var early []string
	for _, id := range slices.Concat(own[customResource], own[finalized]) {
		if chart, known := chartOfObject[o.tasks[id].Ref]; known {
			early = append(early, chart)
		}
	}
	// What an object owns is deleted early too, if it is one of the release's kinds.
	for _, p := range o.Removal.ByKind {
		for _, dependent := range p.Dependents {
			early = append(early, o.chartsOfOwners(dependent, chartOfObject)...)
		}
	}

	guarding := sets.New[string]()
	for _, id := range hooks {
		chart := chartOf(o.tasks[id].Origin)
		if slices.ContainsFunc(early, func(other string) bool { return isWithin(other, chart) }) {
			guarding.Insert(chart)
			placed.guards = append(placed.guards, id)
		} else {
			placed.others = append(placed.others, id)
		}
	}
	for _, id := range own[customResource] {
		chart := chartOfObject[o.tasks[id].Ref]
		if slices.ContainsFunc(guarding.UnsortedList(), func(guard string) bool { return isWithin(chart, guard) }) {
			placed.guarded = append(placed.guarded, id)
		} else {
			placed.unguarded = append(placed.unguarded, id)
		}
	}
	return placed
}

func (o *orderer) chartsOfObjects() map[bundle.Ref]string {
	charts := map[bundle.Ref]string{}
	for _, item := range o.Items {
		charts[item.Ref] = "" // What an earlier revision left counts as the top chart's.
	}
	for _, object := range o.Previous.Objects {
		charts[o.Place(object.Ref())] = chartOf(object.Origin)
	}
	return charts
}

func (o *orderer) chartsOfOwners(dependent catalog.Object, chartOfObject map[bundle.Ref]string) (charts []string) {
	for _, owner := range dependent.GetOwnerReferences() {
		kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
		for _, namespace := range []string{dependent.GetNamespace(), ""} {
			if chart, own := chartOfObject[bundle.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: owner.Name}]; own {
				charts = append(charts, chart)
			}
		}
	}
	return charts
}

// chartOf returns the folder of the chart that a template is in. It is empty for a file that is no template.
func chartOf(origin bundle.Origin) string {
	file := "/" + filepath.ToSlash(origin.File)
	i := strings.LastIndex(file, "/templates/")
	if i < 0 {
		return ""
	}
	return file[:i+1]
}

// isWithin reports whether a chart is another, or a subchart of it. What is in no chart may belong to any.
func isWithin(chart, other string) bool {
	return chart == "" || other == "" || chart == other || strings.HasPrefix(chart, other+"charts/")
}
