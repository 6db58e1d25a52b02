package planner

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// isNewClaim reports whether an item is a PersistentVolumeClaim that the failed run created, and that its rollback is about to delete.
func isNewClaim(s *work.State, item *work.Item) bool {
	return item.Action == plan.Delete && meta.IsClaimOnVolume(item.Ref) && s.Fresh(item)
}

// NamespacesOfNewClaims returns the namespaces in which an automatic rollback is about to delete a PersistentVolumeClaim.
func NamespacesOfNewClaims(s *work.State) []string {
	namespaces := sets.New[string]()
	for _, item := range s.Items {
		if isNewClaim(s, item) {
			namespaces.Insert(item.Ref.Namespace)
		}
	}
	return sets.List(namespaces)
}

// KeepUsedClaims takes out of an automatic rollback the new PersistentVolumeClaims that may have data by now.
func KeepUsedClaims(s *work.State, mayBeMounted func(bundle.Ref) bool) {
	for _, item := range s.Items {
		switch {
		case !isNewClaim(s, item):
		case meta.Keeps(item.Meta):
			keepItem(s, item, code.ObjectKept, "stays, as its helm.sh/resource-policy asks", "")
		case impact.IsBound(item.Live) && mayBeMounted(item.Ref):
			keepItem(s, item, code.VolumeData, "stays, because a Pod may have written to it", deleteByHand(item.Ref))
		}
	}
}

// Mentions reports whether another object of a bundle has a claim's name as a value. A hook's Job or
// a custom resource that does may have had a Pod with the claim, even though none is left.
func Mentions(b *bundle.Bundle, claim bundle.Ref) bool {
	return slices.ContainsFunc(b.Objects, func(object bundle.Object) bool {
		ref := object.Ref()
		mayMount := meta.IsWorkload(ref) || meta.IsInstance(ref)
		return mayMount && meta.HasValue(object.Object["spec"], claim.Name)
	})
}

// keepItem leaves in the cluster, as no release's, an item that was going to be deleted.
func keepItem(s *work.State, item *work.Item, c plan.Code, summary, hint string) {
	item.Action, item.Dropped = plan.None, true
	s.Removal.Going.Delete(item.Meta.GetUID())
	s.Report(item.Finding(plan.Warning, c, summary, hint))
}

func deleteByHand(ref bundle.Ref) string {
	return fmt.Sprintf("If it is not needed: kubectl delete %s %s -n %s", strings.ToLower(ref.Kind), ref.Name, ref.Namespace)
}
