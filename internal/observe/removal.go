package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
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

// Instances lists the stored objects of a CRD.
func Instances(ctx context.Context, c *cluster.Cluster, crd *meta.CRD) (objects []work.Resident, err error) {
	kind := catalog.OfCRD(crd)
	if !meta.Established(crd) {
		return nil, nil // It has never been served, so nothing is stored.
	}
	err = fmt.Errorf("the CRD %s serves no version", crd.Name)
	for versions := kind.Versions; len(versions) > 0; versions = versions[1:] {
		kind.Versions = versions
		if objects, err = list(ctx, c, kind, ""); !cluster.WebhookDown(err) {
			break
		}
	}
	return objects, err
}

func list(ctx context.Context, c *cluster.Cluster, kind catalog.Kind, namespace string) (objects []work.Resident, err error) {
	err = c.ListMetadata(ctx, cluster.Selection{Resource: kind.Resource(), Namespace: namespace}, func(object *metav1.PartialObjectMetadata) error {
		object.ManagedFields, object.Annotations = nil, nil // They are most of it, and nothing here reads them.
		objects = append(objects, work.Resident{Object: object, Kind: kind})
		return nil
	})
	return objects, err
}

// Residents lists all that a namespace holds. With no namespace, it lists the whole cluster.
func Residents(ctx context.Context, c *cluster.Cluster, kinds *catalog.Catalog, namespace string) (work.Residents, error) {
	var all work.Residents
	for _, group := range slices.Sorted(maps.Keys(kinds.Down)) {
		all.Unlisted = append(all.Unlisted, fmt.Sprintf("the API group %s: %v", group, kinds.Down[group]))
	}
	stored := slices.DeleteFunc(kinds.Stored(), func(k catalog.Kind) bool {
		return namespace != "" && !k.Namespaced || k.Kind == "Event" && meta.BuiltIn(k.Group)
	})
	parts, err := cluster.Map(ctx, stored, func(kind catalog.Kind) (part work.Residents, _ error) {
		var err error
		if part.Objects, err = list(ctx, c, kind, namespace); err != nil && !apierrors.IsNotFound(err) {
			part.Unlisted = []string{fmt.Sprintf("%s: %v", kind.GroupKind, err)}
		}
		return part, nil
	})
	for _, part := range parts {
		all.Objects, all.Unlisted = append(all.Objects, part.Objects...), append(all.Unlisted, part.Unlisted...)
	}
	return all, err
}
