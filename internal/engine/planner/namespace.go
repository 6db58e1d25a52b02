package planner

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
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
		leftovers := namespaceCheck(d, item).Leftovers(d.Removal.NamespaceContents[item.Ref.Name], kept)
		if leftovers.KeepNamespace() {
			item.Notes = []string{"only if no unmanaged object is left in it"}
			report(d, leftovers.WillStay())
		}
	}
}

func namespaceCheck(d *model.Decisions, namespace *model.Item) model.NamespaceCheck {
	check := model.NamespaceCheck{
		Namespace: namespace, Deleted: d.Removal.Deleted, Orphaned: sets.New[types.UID](),
		Planned: d.Removal.NamespaceContents[namespace.Ref.Name].Objects,
	}
	if d.Recorded {
		check.Release = d.Release
	}
	if d.Orphans() {
		for _, kind := range d.Removal.ByKind {
			for _, object := range kind.Objects {
				check.Orphaned.Insert(object.GetUID())
			}
		}
	}
	for _, w := range d.TopologyBefore.Workloads {
		check.OwnManagers = append(check.OwnManagers, likelyManagers(w)...)
	}
	return check
}

// namespaceForRecord returns the release's namespace for a run that does not apply it. If the bundle has it, as
// under --only crds, it gets the bundle's labels and annotations, without which an admission policy may refuse it.
func (r *resolver) namespaceForRecord(ref bundle.Ref) *unstructured.Unstructured {
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(ref.GroupKind().WithVersion("v1"))
	namespace.SetName(ref.Name)
	for _, object := range r.Bundle.Objects {
		if object.Unstructured != nil && meta.IsNamespace(object.Ref()) && object.GetName() == ref.Name {
			namespace.SetLabels(object.GetLabels())
			namespace.SetAnnotations(object.GetAnnotations())
		}
	}
	namespace.SetLabels(meta.Merged(namespace.GetLabels(), meta.Labels(r.Release, ref)))
	return namespace
}
