package observe

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/kube/search"
	"dunnage.dev/dunnage/internal/kube/served"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
)

// ClusterCRDs lists the metadata of the cluster's CRDs, if the release has a workload that may be their
// controller, or loses a custom resource. It returns none to a user who may not list them.
func ClusterCRDs(ctx context.Context, c *kube.Cluster, decisions *model.Decisions) (all []metav1.Object, _ error) {
	removesCustomResource := slices.ContainsFunc(decisions.Items, func(item *model.Item) bool {
		return item.Leaving() && item.Meta != nil && meta.IsCustomResource(item.Ref)
	})
	if len(decisions.TopologyBefore.Workloads) == 0 && !removesCustomResource {
		return nil, nil
	}
	err := c.ListMetadata(ctx, kube.Selection{Resource: meta.CRDs()}, func(crd *metav1.PartialObjectMetadata) error {
		all = append(all, crd)
		return nil
	})
	if err != nil && !absentOrForbidden(err) {
		return nil, fmt.Errorf("list CRDs: %w", err)
	}
	return all, nil
}

// AtStake reads what a run that takes something away may affect: the custom resources of the concerned CRDs, what else
// calls the release's Services, and what its namespaces contain. Concerned says of each CRD whether it is certainly the release's.
func AtStake(
	ctx context.Context, c *kube.Cluster, decisions *model.Decisions, clusterCRDs []metav1.Object, concerned map[string]bool,
) (model.AtStake, error) {
	found := model.AtStake{ClusterCRDs: clusterCRDs, NamespaceContents: map[string]catalog.Listing{}}
	goesEarlier := func(object catalog.Object) bool {
		return decisions.Expected.Deletes(object.Ref()) || decisions.Expected.DeletesRecord(object)
	}
	crds, err := readCRDs(ctx, c, slices.Collect(maps.Keys(concerned)), decisions.CRDs)
	if err != nil {
		return found, err
	}
	found.Kinds, err = kube.Map(ctx, slices.Sorted(maps.Keys(crds)), func(name string) (model.StoredKind, error) {
		kind := model.StoredKind{Kind: catalog.OfCRD(crds[name]), CRD: crds[name], Provided: concerned[name]}
		kind.Objects, kind.Err = search.CustomResources(ctx, c, kind.CRD)
		kind.Objects = slices.DeleteFunc(kind.Objects, goesEarlier)
		kind.Err = served.IgnoreDeletedKind(ctx, c, kind.Kind.Resource(), kind.Err)
		return kind, nil
	})
	if err != nil {
		return found, err
	}
	if decisions.Removal.Services.Len() > 0 {
		found.APIServices, err = listServiceCallers(ctx, c, decisions.Catalog, schema.GroupKind{Group: meta.Aggregation, Kind: "APIService"})
		if err != nil {
			return found, err
		}
	}
	for _, item := range decisions.Items {
		if item.Leaving() && meta.IsNamespace(item.Ref) && item.Meta != nil {
			contents, err := search.Namespace(ctx, c, decisions.Catalog, item.Ref.Name)
			if err != nil {
				return found, err
			}
			contents.Objects = slices.DeleteFunc(contents.Objects, goesEarlier)
			found.NamespaceContents[item.Ref.Name] = contents
		}
	}
	return found, nil
}
