package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/engine/planner"
	"dunnage.dev/dunnage/internal/engine/work"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// Removal reads what a run that takes something away may hurt: the instances
// of the release's kinds, what else calls its Services, and what its namespaces hold.
func Removal(ctx context.Context, c *kube.Cluster, s *work.State) error {
	var err error
	if len(s.Before.Workloads) > 0 || planner.RemovesCustomResources(s) {
		if s.Removal.CRDs, err = crdMetadata(ctx, c); err != nil {
			return err
		}
	}
	concerned := planner.Concerned(s, s.Removal.CRDs)
	names := slices.Sorted(maps.Keys(concerned))
	if err := crds(ctx, c, s, names); err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return s.CRDs[name] == nil })
	s.Removal.Populations, err = kube.Map(ctx, names, func(name string) (*work.Population, error) {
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

// crdMetadata lists the metadata of the cluster's CRDs. It is empty for a user who may not.
func crdMetadata(ctx context.Context, c *kube.Cluster) (all []metav1.Object, _ error) {
	err := c.ListMetadata(ctx, kube.Selection{Resource: meta.CRDs()}, func(crd *metav1.PartialObjectMetadata) error {
		all = append(all, crd)
		return nil
	})
	if err != nil && !outOfSight(err) {
		return nil, fmt.Errorf("list CRDs: %w", err)
	}
	return all, nil
}
