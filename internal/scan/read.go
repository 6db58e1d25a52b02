package scan

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"dunnage.dev/dunnage/internal/cluster"
	"dunnage.dev/dunnage/internal/crd/stream"
	"dunnage.dev/dunnage/internal/crdcheck"
	"dunnage.dev/dunnage/internal/meta"
)

// cursor is a version whose list ended early, and the reason.
type cursor struct {
	version string
	err     error
}

// each calls fn once for every object, with what each version shows of it. If a conversion webhook is down
// and the versions that can be read will do, it returns the others.
func each(ctx context.Context, c *cluster.Cluster, crd *meta.CRD, judge *crdcheck.Judge,
	fn func(views []*unstructured.Unstructured) error) (unread []*cursor, err error) {
	versions := stream.Versions{Cluster: c}
	for _, version := range judge.Versions() {
		versions.Resources = append(versions.Resources, cluster.Resource(crd, version))
	}
	readable := len(versions.Resources)
	versions.OnError = func(resource schema.GroupVersionResource, err error) error {
		readable--
		if !cluster.WebhookDown(err) || readable == 0 || judge.Needs(resource.Version) {
			return fmt.Errorf("list %s: %w", resource.Version, err)
		}
		if judge.Matters(resource.Version) {
			unread = append(unread, &cursor{resource.Version, err})
		}
		return nil
	}
	err = versions.Each(ctx, fn)
	return unread, err
}
