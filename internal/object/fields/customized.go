package fields

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Customized is Edited for a workload, Service, role or other built-in kind, to which controllers write as a matter of course.
// It reports whether the object has a setting that is in no revision, and that no controller would write again.
func Customized(object metav1.Object) bool {
	entries := object.GetManagedFields()
	ours := ownedBy(entries, isOurs)
	return len(entries) == 0 || slices.ContainsFunc(entries, func(e entry) bool {
		if isOurs(e) || e.Subresource != "" {
			return false
		}
		added := fieldsOf(e).RecursiveDifference(bookkeeping()).Leaves().Difference(ours)
		added = added.RecursiveDifference(fieldpath.NewSet(restartedAt()))
		byAPerson := strings.HasPrefix(e.Manager, "kubectl")
		if !byAPerson {
			added = added.RecursiveDifference(maintainedByControllers(e.Manager))
		}
		return !added.Empty()
	})
}

// restartedAt is the annotation that "kubectl rollout restart" sets.
func restartedAt() fieldpath.Path {
	return fieldpath.MakePathOrDie("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt")
}

// maintainedByControllers is what a program writes again to a new object, such as a CA bundle or a load balancer's annotation.
func maintainedByControllers(manager string) *fieldpath.Set {
	maintained := fieldpath.NewSet(
		fieldpath.MakePathOrDie("metadata"),
		fieldpath.MakePathOrDie("webhooks"),
		fieldpath.MakePathOrDie("spec", "caBundle"),
		fieldpath.MakePathOrDie("secrets"),
		fieldpath.MakePathOrDie("imagePullSecrets"),
	)
	if manager == "clusterrole-aggregation-controller" {
		maintained.Insert(fieldpath.MakePathOrDie("rules"))
	}
	return maintained
}
