package planner

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// deletesNewPVC reports whether an item is a PersistentVolumeClaim that the failed run created, and that its rollback is about to delete.
func deletesNewPVC(d *model.Decisions, item *model.Item) bool {
	return item.Action == plan.Delete && meta.IsPVC(item.Ref) && d.CreatedByFailedRun(item)
}

// NamespacesOfNewPVCs returns the namespaces in which an automatic rollback is about to delete a PersistentVolumeClaim.
func NamespacesOfNewPVCs(d *model.Decisions) []string {
	namespaces := sets.New[string]()
	for _, item := range d.Items {
		if deletesNewPVC(d, item) {
			namespaces.Insert(item.Ref.Namespace)
		}
	}
	return sets.List(namespaces)
}

// KeepUsedPVCs takes out of an automatic rollback the new PersistentVolumeClaims that may have data by now.
func KeepUsedPVCs(before *model.Decisions, mayBeMounted func(bundle.Ref) bool) *model.Decisions {
	d := amend(before)
	for _, item := range d.Items {
		if !deletesNewPVC(d, item) {
			continue
		}
		switch {
		case meta.Keeps(item.Meta):
			cancelDeletion(d, item, code.ObjectKept, keptByPolicy, "")
		case impact.IsBound(item.Live) && mayBeMounted(item.Ref):
			cancelDeletion(d, item, code.VolumeData, "stays, because a Pod may have written to it", deleteByHand(item.Ref))
		}
	}
	return d
}

// MentionsPVC reports whether another object of a bundle has a PVC's name as a value. A hook's Job or
// a custom resource that does may have had a Pod that mounted the PVC, even though no Pod is left.
func MentionsPVC(b *bundle.Bundle, pvc bundle.Ref) bool {
	return slices.ContainsFunc(b.Objects, func(object bundle.Object) bool {
		ref := object.Ref()
		mayMount := meta.IsWorkload(ref) || meta.IsCustomResource(ref)
		return mayMount && meta.HasValue(object.Object["spec"], pvc.Name)
	})
}

// cancelDeletion leaves in the cluster an item that was going to be deleted, and drops it from the record.
func cancelDeletion(d *model.Decisions, item *model.Item, c plan.Code, summary, hint string) {
	item.Action, item.LeavesRecord = plan.None, true
	d.Removal.Deleted.Delete(item.Meta.GetUID())
	report(d, item.Finding(plan.Warning, c, summary, hint))
}

func deleteByHand(ref bundle.Ref) string {
	return fmt.Sprintf("If it is not needed: kubectl delete %s %s -n %s", strings.ToLower(ref.Kind), ref.Name, ref.Namespace)
}
