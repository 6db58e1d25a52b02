package kube

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"dunnage.dev/dunnage/internal/object/catalog"
)

// aggregated reads the two documents of aggregated discovery side by side,
// which client-go reads in turn. It reports false if either is not to be had.
func (c *Cluster) aggregated(ctx context.Context) (*catalog.Catalog, bool) {
	documents, err := Map(ctx, []string{"/api", "/apis"}, func(path string) (document discoveryv2.APIGroupDiscoveryList, _ error) {
		data, err := c.discovery.RESTClient().Get().AbsPath(path).SetHeader("Accept", discovery.AcceptV2).Do(ctx).Raw()
		if err == nil {
			err = json.Unmarshal(data, &document)
		}
		return document, err
	})
	if err != nil || slices.ContainsFunc(documents, func(d discoveryv2.APIGroupDiscoveryList) bool { return len(d.Items) == 0 }) {
		return nil, false
	}
	list, resources, failed := discovery.SplitGroupsAndResources(discoveryv2.APIGroupDiscoveryList{Items: slices.Concat(documents[0].Items, documents[1].Items)})
	groups := make([]*metav1.APIGroup, len(list.Groups))
	for i := range groups {
		groups[i] = &list.Groups[i]
	}
	return catalog.New(groups, slices.Collect(maps.Values(resources)), failed), true
}
