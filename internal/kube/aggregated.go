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

// aggregatedCatalog reads the two documents of aggregated discovery in parallel, which saves the round trip that client-go
// spends on reading them in turn. It reports false if the server does not serve both.
func (c *Cluster) aggregatedCatalog(ctx context.Context) (*catalog.Catalog, bool) {
	documents, err := Map(ctx, []string{"/api", "/apis"}, func(path string) (discoveryv2.APIGroupDiscoveryList, error) {
		var document discoveryv2.APIGroupDiscoveryList
		data, err := c.discovery.RESTClient().Get().AbsPath(path).SetHeader("Accept", discovery.AcceptV2).Do(ctx).Raw()
		if err == nil {
			err = json.Unmarshal(data, &document)
		}
		return document, err
	})
	if err != nil || len(documents[0].Items) == 0 || len(documents[1].Items) == 0 {
		return nil, false
	}
	all := discoveryv2.APIGroupDiscoveryList{Items: slices.Concat(documents[0].Items, documents[1].Items)}
	list, resources, failed := discovery.SplitGroupsAndResources(all)
	groups := make([]*metav1.APIGroup, len(list.Groups))
	for i := range groups {
		groups[i] = &list.Groups[i]
	}
	return catalog.New(groups, slices.Collect(maps.Values(resources)), failed), true
}
