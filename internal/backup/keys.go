package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"dunnage.dev/dunnage/bundle"
	"dunnage.dev/dunnage/internal/kube"
	"dunnage.dev/dunnage/internal/object/catalog"
	"dunnage.dev/dunnage/internal/object/meta"
	"dunnage.dev/dunnage/internal/release/helmrecord"
	"dunnage.dev/dunnage/internal/release/record"
)

// keyFinder tells which encryption keys an object needs in the backups of one namespace.
type keyFinder struct {
	storedIn string
	served   func() (*catalog.Catalog, error)
}

func newKeyFinder(ctx context.Context, c *kube.Cluster, storedIn string) keyFinder {
	return keyFinder{storedIn, kube.Prefetch(false, func() (*catalog.Catalog, error) { return c.Catalog(ctx) })}
}

// keysOf returns an object's keys, each once and in order. Helm's record of a release also needs
// those of the objects in it, since it has their content and the values from which they were rendered.
func (f keyFinder) keysOf(object *unstructured.Unstructured) ([]record.Key, error) {
	refs, err := f.inHelmRecord(object)
	if err != nil {
		return nil, err
	}
	var keys []record.Key
	for _, ref := range append(refs, bundle.Object{Unstructured: object}.Ref()) {
		if key := record.KeyFor(f.storedIn, ref); key != "" {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), nil
}

// inHelmRecord returns the objects and hooks of a revision of Helm's, each with the namespace that it has in the cluster.
func (f keyFinder) inHelmRecord(object *unstructured.Unstructured) ([]bundle.Ref, error) {
	release, isRecord := helmrecord.Recognize(object)
	if !isRecord {
		return nil, nil
	}
	refs := slices.Concat(release.Objects(), release.HookObjects())
	for i, ref := range refs {
		clusterScoped, err := f.isClusterScoped(ref)
		switch {
		case err != nil:
			return nil, err
		case clusterScoped:
			refs[i].Namespace = ""
		default:
			refs[i].Namespace = cmp.Or(ref.Namespace, release.Namespace, object.GetNamespace())
		}
	}
	return refs, nil
}

func (f keyFinder) isClusterScoped(ref bundle.Ref) (bool, error) {
	if meta.BuiltIn(ref.Group) {
		return meta.ClusterScoped(ref), nil
	}
	served, err := f.served()
	if err != nil {
		return false, fmt.Errorf("read the cluster's kinds: %w", err)
	}
	kind, known := served.Kinds[ref.GroupKind()]
	return known && !kind.Namespaced, nil
}
