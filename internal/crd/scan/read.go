package scan

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	crdschema "dunnage.dev/dunnage/internal/crd/schema"
	"dunnage.dev/dunnage/internal/crd/stream"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/meta"
)

// unreadVersion is a version whose list ended early, and the reason.
type unreadVersion struct {
	version string
	err     error
}

// each calls fn once for every object, with what each version shows of it. If a conversion webhook is down
// and the versions that can be read will do, it returns the versions that could not be read.
func each(ctx context.Context, c *kube.Cluster, crd *meta.CRD, judge *crdschema.Judge,
	fn func(views []*unstructured.Unstructured) error) (unread []unreadVersion, err error) {
	versions := stream.Versions{Cluster: c}
	for _, version := range judge.Versions() {
		versions.Resources = append(versions.Resources, kube.Resource(crd, version))
	}
	readable := len(versions.Resources)
	versions.OnError = func(resource schema.GroupVersionResource, err error) error {
		readable--
		if !kube.WebhookDown(err) || readable == 0 || judge.Needs(resource.Version) {
			return fmt.Errorf("list %s: %w", resource.Version, err)
		}
		if judge.Matters(resource.Version) {
			unread = append(unread, unreadVersion{resource.Version, err})
		}
		return nil
	}
	err = versions.Each(ctx, fn)
	return unread, err
}
