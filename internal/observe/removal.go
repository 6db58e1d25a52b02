package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/catalog"
	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/internal/planner"
	"dunnage.dev/dunnage/internal/work"
)

// Removal reads what a run that takes something away may hurt: the instances
// of the release's kinds, what else calls its Services, and what its namespaces hold.
func Removal(ctx context.Context, c *cluster.Cluster, s *work.State) error {
	var all []metav1.Object
	if len(s.Before.Workloads) > 0 {
		err := c.ListMetadata(ctx, cluster.Selection{Resource: meta.CRDs()}, func(crd *metav1.PartialObjectMetadata) error {
			all = append(all, crd)
			return nil
		})
		if err != nil && !outOfSight(err) {
			return fmt.Errorf("list CRDs: %w", err)
		}
	}
	concerned := planner.Concerned(s, all)
	names := slices.Sorted(maps.Keys(concerned))
	if err := crds(ctx, c, s, names); err != nil {
		return err
	}
	var err error
	names = slices.DeleteFunc(names, func(name string) bool { return s.CRDs[name] == nil })
	s.Removal.Populations, err = cluster.Map(ctx, names, func(name string) (*work.Population, error) {
		p := &work.Population{Kind: catalog.OfCRD(s.CRDs[name]), CRD: s.CRDs[name], Item: s.ByRef[meta.CRDRef(name)], Provided: concerned[name]}
		p.Objects, p.Err = Instances(ctx, c, p.CRD)
		return p, nil
	})
	if err != nil {
		return err
	}
	if s.Removal.Services.Len() > 0 {
		services, err := callers(ctx, c, s.Catalog, schema.GroupKind{Group: meta.Aggregation, Kind: "APIService"})
		if err != nil {
			return err
		}
		s.Callers = append(s.Callers, services...)
	}
	s.Removal.Residents = map[string]work.Residents{}
	for _, item := range s.Items {
		if item.Leaving() && meta.IsNamespace(item.Ref) && item.Meta != nil {
			if s.Removal.Residents[item.Ref.Name], err = Residents(ctx, c, s.Catalog, item.Ref.Name); err != nil {
				return err
			}
		}
	}
	return nil
}
