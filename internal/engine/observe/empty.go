package observe

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/engine/model"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// EmptyCRDs returns those of the CRDs that have no custom resources. One whose custom resources cannot be listed is not among them.
func EmptyCRDs(ctx context.Context, c *kube.Cluster, crds []*model.Item) (sets.Set[bundle.Ref], error) {
	isEmpty, err := kube.Map(ctx, crds, func(item *model.Item) (bool, error) {
		crd := item.Upgrade.Live
		page, err := kube.Fetch(ctx, func() (*metav1.PartialObjectMetadataList, error) {
			return c.Metadata.Resource(kube.Resource(crd, meta.StorageVersion(crd))).List(ctx, metav1.ListOptions{Limit: 1})
		})
		return err == nil && len(page.Items) == 0 && page.Continue == "", context.Cause(ctx)
	})
	if err != nil {
		return nil, err
	}
	empty := sets.New[bundle.Ref]()
	for i, item := range crds {
		if isEmpty[i] {
			empty.Insert(item.Ref)
		}
	}
	return empty, nil
}
