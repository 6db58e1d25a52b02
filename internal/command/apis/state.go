package apis

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/plan"
)

// presence fills in what discovery says of a kind.
func (s *survey) presence(api plan.API) plan.API {
	kind, served := s.kinds.Kinds[schema.GroupKind{Group: api.Group, Kind: api.Kind}]
	if down := s.kinds.Down[api.Group]; !served && down != nil {
		api.Presence, api.Message = plan.Unavailable, down.Error()
		return api
	}
	if !served {
		api.Presence = plan.NotInstalled
		return api
	}
	api.Presence, api.Resource, api.Namespaced, api.Versions = plan.Installed, kind.Plural, kind.Namespaced, kind.Versions
	if !kind.Stored {
		api.NotStored, api.Message = true, "its objects are not stored"
	}
	return api
}

// state fills in what presence does, and also the storage version and the number of objects.
func (s *survey) state(ctx context.Context, api plan.API) plan.API {
	installed, kind := s.presence(api), s.kinds.Kinds[schema.GroupKind{Group: api.Group, Kind: api.Kind}]
	if !kind.Stored {
		return installed
	}
	resource := kind.Resource()
	// Listing in the storage version needs the fewest conversions. If the CRD cannot be read, the preferred version is
	// used.
	if crd, err := s.c.CRD(ctx, kind.CRDName()); err == nil {
		installed.StorageVersion = meta.StorageVersion(crd)
		installed.Unmigrated, installed.Terminating = meta.OutdatedVersions(crd), crd.DeletionTimestamp != nil
		if kind.Serves(installed.StorageVersion) {
			resource = kind.At(installed.StorageVersion)
		}
	}
	switch n, err := Count(ctx, s.c, resource, ""); {
	case apierrors.IsNotFound(err):
		api.Presence = plan.NotInstalled
		return api // Discovery still listed a kind whose CRD has just gone.
	case err != nil:
		installed.Message = "its objects cannot be counted: " + err.Error()
	default:
		installed.Instances = &n
	}
	return installed
}

// Count returns the number of objects of a resource. It needs only one request if the server reports remainingItemCount.
func Count(ctx context.Context, c *kube.Cluster, resource schema.GroupVersionResource, namespace string) (n int, err error) {
	page, err := kube.Fetch(ctx, func() (*metav1.PartialObjectMetadataList, error) {
		return c.Metadata.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1})
	})
	switch {
	case err != nil:
		return 0, err
	case page.Continue == "":
		return len(page.Items), nil
	case page.RemainingItemCount != nil:
		return len(page.Items) + int(*page.RemainingItemCount), nil
	}
	err = c.ListMetadata(ctx, kube.Selection{Resource: resource, Namespace: namespace}, func(*metav1.PartialObjectMetadata) error {
		n++
		return nil
	})
	return n, err
}
