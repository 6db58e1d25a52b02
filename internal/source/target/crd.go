package target

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/object/meta"
)

// LiveCRD returns the CRD of a kind that the cluster serves in any version. As with Live, it is nil if the user may not read it.
func (t *Target) LiveCRD(ctx context.Context, kind schema.GroupKind) (*unstructured.Unstructured, error) {
	if _, err := t.APIs(ctx); err != nil {
		return nil, err
	}
	for gvk, resource := range t.resources {
		if gvk.GroupKind() == kind {
			return t.Live(ctx, "v1", meta.CRDRef(resource.Name+"."+kind.Group))
		}
	}
	return nil, nil
}
