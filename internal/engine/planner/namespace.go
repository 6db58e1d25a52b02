package planner

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// warnOfKeptNamespaces warns of each leaving namespace that looks as if it will stay.
func warnOfKeptNamespaces(d *model.Decisions) {
	kept := sets.New[types.UID]()
	for _, object := range d.Impact.Kept {
		kept.Insert(object.UID)
	}
	for _, item := range d.Items {
		if item.Action != plan.Delete || !meta.IsNamespace(item.Ref) {
			continue
		}
		f, stays := namespaceCheck(d, item).Stays(d.Removal.NamespaceContents[item.Ref.Name], kept, "will stay if it still")
		if stays {
			item.Notes = []string{"only if nothing of anyone else's is left in it"}
			report(d, f)
		}
	}
}

func namespaceCheck(d *model.Decisions, namespace *model.Item) model.NamespaceCheck {
	check := model.NamespaceCheck{
		Namespace: namespace, Deleted: d.Removal.Deleted, Orphaned: sets.New[types.UID](), Planned: d.Removal.NamespaceContents[namespace.Ref.Name].Objects,
	}
	if d.Recorded {
		check.Release = d.Release
	}
	if d.Orphans() {
		for _, p := range d.Removal.ByKind {
			for _, object := range p.Objects {
				check.Orphaned.Insert(object.GetUID())
			}
		}
	}
	for _, w := range d.Before.Workloads {
		check.OwnManagers = append(check.OwnManagers, likelyManagers(w)...)
	}
	return check
}
