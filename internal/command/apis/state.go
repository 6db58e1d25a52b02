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

// NotStored is the message of a kind whose objects are computed on request, and so are not counted.
const NotStored = "its objects are not stored"

// presence fills in what discovery says of a kind.
func (s *survey) presence(api plan.API) plan.API {
	kind, served := s.kinds.Kinds[schema.GroupKind{Group: api.Group, Kind: api.Kind}]
	if down := s.kinds.Down[api.Group]; !served && down != nil {
		api.Presence, api.Message = plan.Unavailable, down.Error()
		return api
	}
	if api.Presence = plan.NotInstalled; !served {
		return api
	}
	api.Presence, api.Resource, api.Namespaced, api.Versions = plan.Installed, kind.Plural, kind.Namespaced, kind.Versions
	if !kind.Stored {
		api.Message = NotStored
	}
	return api
}

// state fills in how a kind stands in the cluster.
func (s *survey) state(ctx context.Context, api plan.API) plan.API {
	installed, kind := s.presence(api), s.kinds.Kinds[schema.GroupKind{Group: api.Group, Kind: api.Kind}]
	if !kind.Stored {
		return installed
	}
	resource := kind.Resource()
	// A read through the storage version asks for the fewest conversions. Without the CRD, any version has to do.
	if crd, err := s.c.CRD(ctx, kind.CRDName()); err == nil {
		if installed.StorageVersion = meta.StorageVersion(crd); kind.Serves(installed.StorageVersion) {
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

// Count takes one request, where the server says how many objects a page leaves out.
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
	err = c.ListMetadata(ctx, kube.Selection{Resource: resource, Namespace: namespace}, func(*metav1.PartialObjectMetadata) error { n++; return nil })
	return n, err
}
