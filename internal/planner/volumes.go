package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/code"
	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/topology"
	"dunnage.dev/dunnage/internal/work"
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
		return mayMount && hasValue(object.Object["spec"], claim.Name)
	})
}

func hasValue(node any, value string) bool {
	has := func(child any) bool { return hasValue(child, value) }
	switch node := node.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(node)), has)
	case []any:
		return slices.ContainsFunc(node, has)
	}
	return node == value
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

// leftClaim is a PersistentVolumeClaim that stays when the run removes what it belongs to.
type leftClaim struct {
	ref bundle.Ref
	// owner is the object that goes and leaves it. It is zero for a claim that is itself the release's.
	owner bundle.Ref
}

func leftClaims(s *work.State, a impact.Assessment) (left []leftClaim) {
	for _, item := range s.Items {
		if item.Leaving() && item.Dropped && item.Meta != nil && meta.IsClaimOnVolume(item.Ref) {
			left = append(left, leftClaim{ref: item.Ref})
		}
	}
	for _, kept := range a.Kept {
		if meta.IsClaimOnVolume(kept.Ref()) && kept.Target.Action == impact.Delete {
			left = append(left, leftClaim{kept.Ref(), kept.Target.Ref()})
		}
	}
	for _, claim := range a.Retained {
		left = append(left, leftClaim{claim.Ref(), claim.Target.Ref()})
	}
	return left
}

// keepSecretsOfClaims keeps the release's Secrets beside the claims that the run leaves behind. The data on
// a volume is of no use without its password or key, and a new install over it would generate others.
func keepSecretsOfClaims(s *work.State, left []leftClaim) {
	neededBy, anyIn := secretsOfClaims(s, left)
	for _, item := range s.Items {
		if item.Action != plan.Delete || item.Meta == nil || !meta.IsSecret(item.Ref) || len(s.Runs(item)) > 0 {
			continue
		}
		claim := cmp.Or(neededBy[item.Ref], anyIn[item.Ref.Namespace])
		if claim != (bundle.Ref{}) {
			keepItem(s, item, code.ObjectKept, fmt.Sprintf("stays with %s, whose data may need it", claim), deleteByHand(item.Ref))
		}
	}
}

// secretsOfClaims returns the claim that needs each Secret: those that a workload reads along with it.
// If no workload of the release mounts a claim, any Secret of its namespace may be the one.
func secretsOfClaims(s *work.State, left []leftClaim) (neededBy map[bundle.Ref]bundle.Ref, anyIn map[string]bundle.Ref) {
	neededBy, anyIn = map[bundle.Ref]bundle.Ref{}, map[string]bundle.Ref{}
	if s.Before == nil || len(left) == 0 {
		return neededBy, anyIn
	}
	users := map[bundle.Ref][]*topology.Workload{}
	for _, w := range s.Before.Workloads {
		for _, ref := range append(w.Mounts(), w.Ref) {
			users[ref] = append(users[ref], w)
		}
	}
	for _, claim := range left {
		workloads := slices.Concat(users[claim.ref], users[claim.owner])
		if len(workloads) == 0 {
			anyIn[claim.ref.Namespace] = claim.ref
		}
		for _, w := range workloads {
			for _, ref := range w.Mounts() {
				pullsImages := slices.Contains(w.Pod.Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: ref.Name})
				if meta.IsSecret(ref) && !pullsImages {
					neededBy[ref] = claim.ref
				}
			}
		}
	}
	return neededBy, anyIn
}
