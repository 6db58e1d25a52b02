package gate

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/internal/engine/impact"
	"dunnage.dev/dunnage/internal/finding/code"
	"dunnage.dev/dunnage/internal/finding/tally"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/plan"
)

// reportAtRisk says which of the custom resources that an operator's clean-up might have deleted it did delete.
func (g *Gate) reportAtRisk(ctx context.Context) {
	byResource := map[schema.GroupVersionResource][]impact.Dependent{}
	for _, dependent := range g.atRisk {
		if g.isDestroyed(dependent.Target.UID) {
			resource := dependent.Kind.Resource()
			byResource[resource] = append(byResource[resource], dependent)
		}
	}
	var lost, unknown tally.Objects
	for resource, dependents := range byResource {
		surviving, err := g.listSurviving(ctx, resource)
		for _, dependent := range dependents {
			switch {
			case surviving.Has(dependent.UID):
			case err == nil:
				lost.Add(dependent.Ref(), "")
			default:
				unknown.Add(dependent.Ref(), err.Error())
			}
		}
	}
	hint := "To restore them: dunnage backup restore BACKUP --with-crds, for " + strings.Join(g.backups, ", ")
	findings := slices.Concat(
		lost.Finding(plan.Finding{Severity: plan.Warning, Code: code.AtRisk, Hint: hint,
			Summary: "an operator's clean-up has deleted " + tally.Of(lost.Count(), "object") + " that the run had backed up"}),
		unknown.Finding(plan.Finding{Severity: plan.Unchecked, Code: code.AtRisk, Hint: hint,
			Summary: "whether an operator's clean-up has deleted " + tally.Of(unknown.Count(), "object") + " cannot be seen"}),
	)
	for _, f := range findings {
		g.opts.Note(f)
	}
}

// listSurviving returns the objects of a resource that are not terminating. A kind that has gone has none.
func (g *Gate) listSurviving(ctx context.Context, resource schema.GroupVersionResource) (sets.Set[types.UID], error) {
	surviving := sets.New[types.UID]()
	add := func(object *metav1.PartialObjectMetadata) error {
		if object.DeletionTimestamp == nil {
			surviving.Insert(object.UID)
		}
		return nil
	}
	err := g.cluster.ListMetadata(ctx, kube.Selection{Resource: resource}, add)
	if kube.NotServed(err) {
		// If the CRD cannot be read, IgnoreGone judges the first error.
		if other, crdErr := served.Resource(ctx, g.cluster, resource); crdErr == nil {
			err = g.cluster.ListMetadata(ctx, kube.Selection{Resource: other}, add)
		}
	}
	return surviving, served.IgnoreGone(ctx, g.cluster, resource, err)
}
