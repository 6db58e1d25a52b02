package apis

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/meta"
	"dunnage.dev/dunnage/plan"
)

// state fills in how a kind stands in the cluster.
func (s *survey) state(ctx context.Context, api plan.API) plan.API {
	kind, served := s.kinds.Kinds[schema.GroupKind{Group: api.Group, Kind: api.Kind}]
	if down := s.kinds.Down[api.Group]; !served && down != nil {
		api.Presence, api.Message = plan.Unavailable, down.Error()
		return api
	}
	if api.Presence = plan.NotInstalled; !served {
		return api
	}
	installed := api
	installed.Presence, installed.Resource, installed.Namespaced, installed.Versions = plan.Installed, kind.Plural, kind.Namespaced, kind.Versions
	if !kind.Stored {
		installed.Message = "its objects are not stored"
		return installed
	}
	resource := kind.Resource()
	// A read through the storage version asks for the fewest conversions. Without the CRD, any version has to do.
	if crd, err := s.c.CRD(ctx, kind.CRDName()); err == nil {
		if installed.StorageVersion = meta.StorageVersion(crd); kind.Serves(installed.StorageVersion) {
			resource = kind.At(installed.StorageVersion)
		}
	}
	switch n, err := s.count(ctx, resource); {
	case apierrors.IsNotFound(err):
		return api // Discovery still listed a kind whose CRD has just gone.
	case err != nil:
		installed.Message = "its objects cannot be counted: " + err.Error()
	default:
		installed.Instances = &n
	}
	return installed
}

// count takes one request, where the server says how many objects a page leaves out.
func (s *survey) count(ctx context.Context, resource schema.GroupVersionResource) (n int, err error) {
	page, err := cluster.Fetch(ctx, func() (*metav1.PartialObjectMetadataList, error) {
		return s.c.Metadata.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
	})
	switch {
	case err != nil:
		return 0, err
	case page.Continue == "":
		return len(page.Items), nil
	case page.RemainingItemCount != nil:
		return len(page.Items) + int(*page.RemainingItemCount), nil
	}
	err = s.c.ListMetadata(ctx, cluster.Selection{Resource: resource}, func(*metav1.PartialObjectMetadata) error { n++; return nil })
	return n, err
}
